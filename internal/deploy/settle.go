package deploy

import (
	"errors"
	"fmt"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// settle leaves a clean node as the site wants its idle ones.
func (c *cleaning) settle() error {
	m, n := c.m, c.node
	record := m.DB.Node(n.Name)
	if len(record.Adopted) == 0 {
		return nil
	}
	switch m.Site().Cleaning.Then {
	case site.ThenOff:
		return errors.Join(m.endBoot(n), m.withBMC(m.ctx, n, "power off", BMC.Off))
	case site.ThenDeploy:
		// A holder may have switched it off, or begun a deployment that got no further than the agent.
		if record.Holder == state.SiteSystem && record.HostKey != "" && m.shows(m.ctx, remote.Host{Addr: n.IP, Key: record.HostKey}, record.Deployment) {
			return nil
		}
		c.begin("site environment", "")
		return c.deploySiteEnvironment()
	}
	return nil
}

func (c *cleaning) deploySiteEnvironment() error {
	m := c.m
	v, err := m.SiteEnvironment()
	if err != nil {
		return fmt.Errorf("the site's environment: %w", err)
	}
	id, err := m.Deploy(state.Deployment{Owner: "site", Holder: state.SiteSystem, Version: v.ID, Settings: v.Settings}, []*site.Node{c.node})
	if err != nil {
		return err
	}
	if err := m.await(m.ctx, id); err != nil {
		return err
	}
	targets, err := m.DB.Targets(id)
	if err == nil && targets[0].Step != state.Ready {
		err = fmt.Errorf("deployment %d of the site's environment is %s: %s", id, targets[0].Step, targets[0].Error)
	}
	return err
}

// preload gives a clean node the chunks of the site's environment, which its next holder could read.
func (c *cleaning) preload(boot *hub.Boot, plan DiskPlan) error {
	m := c.m
	v, err := m.SiteEnvironment()
	if err != nil {
		return err
	}
	if v.Owner != state.SiteOwner {
		return fmt.Errorf("%s/%s is private", v.Owner, v.Name)
	}
	image, err := m.Store.SharedManifest(v.Image)
	if err != nil {
		return err
	}
	install := &agentapi.Install{Disk: plan.System.Name, Preload: true}
	if install.RootSize, err = imaging.RootSize(image, plan.System.Size, c.node.RootSize); err != nil {
		return err
	}
	if _, err := boot.Run(m.ctx, hub.Job{Task: agentapi.Task{Install: install}, Image: image, Group: "preload", Stall: m.Site().Timeouts.Stall}); err != nil {
		return err
	}
	return m.DB.UpdateNode(c.node.Name, func(r *state.Node) { r.Image = image.Digest })
}
