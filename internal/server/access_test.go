package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/scheduler"
	"github.com/deployer-hpc/deployer/testenv/netns"
	"github.com/deployer-hpc/deployer/testenv/sim/simtest"
)

func TestMain(m *testing.M) { netns.Main(m) }

// The callers, in the order of each row's verdicts. The holder goes last, since some calls use things up.
var roles = []string{"anonymous", "other", "expired", "holder"}

// The verdicts.
const (
	refused = 'R' // as forbidden
	hidden  = 'H' // the call is answered, but shows nothing of the holder's
	allowed = 'A'
)

// world is node-1, which "expired" once held and deployed, and "holder" holds now.
type world struct {
	ctx         context.Context
	reservation int64
	deployment  int64
	image       string
	token       int64
	tar         []byte
}

// errHidden stands for an answer that lacks what the caller must not see.
var errHidden = fault.NotFound.Errorf("hidden")

func shows[T any](secret string) func(T, error) error {
	return func(answer T, err error) error {
		if err == nil && !strings.Contains(fmt.Sprintf("%+v", answer), secret) {
			return errHidden
		}
		return err
	}
}

func ok[T any](_ T, err error) error { return err }

type row struct {
	operation, verdicts string
	call                func(*client.Client, world) error
}

var table = []row{
	{"info", "RAAA", func(c *client.Client, w world) error { return ok(c.Info(w.ctx)) }},

	{"list-nodes", "RHHA", func(c *client.Client, w world) error { return shows[[]api.Node]("private")(c.Nodes(w.ctx, "", "")) }},
	{"check-rights", "RRRA", func(c *client.Client, w world) error { return c.CheckRights(w.ctx, "node-1") }},
	{"power", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Power(w.ctx, api.PowerRequest{Nodes: "node-1", Action: "status"}))
	}},
	{"power", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Power(w.ctx, api.PowerRequest{Nodes: "node-1", Action: "cycle"}))
	}},
	{"power", "RRRR", func(c *client.Client, w world) error {
		return ok(c.Power(w.ctx, api.PowerRequest{Nodes: "node-[1-2]", Action: "off"}))
	}},
	{"ssh", "RRRA", func(c *client.Client, w world) error {
		tunnel, _, err := c.SSH(w.ctx, "node-1", "")
		if err == nil {
			err = tunnel.Close()
		}
		return err
	}},
	{"reboot", "RRRR", func(c *client.Client, w world) error {
		return ok(c.Reboot(w.ctx, api.RebootRequest{Nodes: "node-[1-2]"}))
	}},
	{"reboot", "RRRA", func(c *client.Client, w world) error { return ok(c.Reboot(w.ctx, api.RebootRequest{Nodes: "node-1"})) }},
	{"console", "RRRA", func(c *client.Client, w world) error {
		console, err := c.Console(w.ctx, "node-1")
		if err == nil {
			err = console.Close()
		}
		return err
	}},
	{"console-log", "RRRA", func(c *client.Client, w world) error { return ok(c.ConsoleLog(w.ctx, "node-1")) }},
	{"discover", "RRRR", func(c *client.Client, w world) error {
		return ok(c.Discover(w.ctx, api.DiscoverRequest{Login: api.Login{Protocol: "ipmi"}}))
	}},
	{"reload", "RRRR", func(c *client.Client, w world) error { return c.Reload(w.ctx) }},
	{"node-history", "RHHA", func(c *client.Client, w world) error {
		return shows[[]api.Visit](fmt.Sprint("Deployment:", w.deployment))(c.History(w.ctx, "node-1"))
	}},
	{"node-watts", "RRRA", func(c *client.Client, w world) error { return ok(c.Watts(w.ctx, "node-1")) }},
	{"web-link", "RAAA", func(c *client.Client, w world) error { return ok(c.WebLink(w.ctx)) }},
	{"events", "RHHA", func(c *client.Client, w world) (err error) {
		for change, err := range c.Changes(w.ctx) {
			return shows[api.Change]("private")(change, err)
		}
		return nil
	}},
	{"diff", "RHHA", func(c *client.Client, w world) error { return ok(c.Diff(w.ctx, "tiny", "holder/private")) }},
	{"survey", "RRRR", func(c *client.Client, w world) error { return ok(c.Survey(w.ctx, "node-1")) }},
	{"adopt", "RRRR", func(c *client.Client, w world) error { return ok(c.Adopt(w.ctx, []api.Survey{{Node: "node-1"}})) }},
	{"clean", "RRRR", func(c *client.Client, w world) error { return ok(c.Clean(w.ctx, "node-1")) }},
	{"drain", "RRRR", func(c *client.Client, w world) error { return ok(c.Drain(w.ctx, "node-1", "why")) }},
	{"resume", "RRRR", func(c *client.Client, w world) error { return ok(c.Resume(w.ctx, "node-1")) }},

	{"find-image", "RHHA", func(c *client.Client, w world) error { return ok(c.Image(w.ctx, w.image)) }},
	{"find-image", "RHHA", func(c *client.Client, w world) error { return ok(c.ImageOf(w.ctx, "private")) }},
	{"download-image", "RHHA", func(c *client.Client, w world) error { return c.Download(w.ctx, w.image, io.Discard) }},
	{"register-environment", "RHHA", func(c *client.Client, w world) error {
		return ok(c.Register(w.ctx, api.Definition{Name: "stolen", Image: w.image}))
	}},
	{"upload-image", "RAAA", func(c *client.Client, w world) error { return ok(c.Upload(w.ctx, "own", bytes.NewReader(w.tar))) }},
	{"list-environments", "RHHA", func(c *client.Client, w world) error { return shows[[]api.Version]("private")(c.Versions(w.ctx)) }},
	{"get-environment", "RHHA", func(c *client.Client, w world) error { return ok(c.Version(w.ctx, "holder/private")) }},
	{"download-index", "RHHA", func(c *client.Client, w world) error { return ok(c.Files(w.ctx, w.image)) }},
	{"download-file", "RHHA", func(c *client.Client, w world) error { return ok(c.File(w.ctx, w.image, "secret")) }},
	{"check-secrets", "RHHA", func(c *client.Client, w world) error { return ok(c.Exportable(w.ctx, "holder/private", true)) }},
	{"share", "RHHA", func(c *client.Client, w world) error {
		return ok(c.Share(w.ctx, api.ShareRequest{Ref: "holder/private", Users: []string{"holder"}}))
	}},
	{"publish", "RRRR", func(c *client.Client, w world) error {
		return ok(c.Publish(w.ctx, api.PublishRequest{Ref: "holder/private"}))
	}},
	{"pin", "RHHA", func(c *client.Client, w world) error {
		return ok(c.Pin(w.ctx, api.PinRequest{Ref: "holder/private", Pinned: true}))
	}},
	{"remove", "RHHA", func(c *client.Client, w world) error { return ok(c.Remove(w.ctx, "holder/private")) }}, // which is pinned
	{"store-usage", "RHHA", func(c *client.Client, w world) error { return shows[[]api.StoreUsage]("holder")(c.StoreUsage(w.ctx)) }},
	{"check-store", "RRRR", func(c *client.Client, w world) error { return ok(c.CheckStore(w.ctx)) }},
	{"backup", "RRRR", func(c *client.Client, w world) error { return c.Backup(w.ctx, io.Discard) }},
	{"restore", "RRRR", func(c *client.Client, w world) error { return ok(c.Restore(w.ctx, strings.NewReader("x"))) }},
	{"metrics", "RHHH", func(c *client.Client, w world) error { return shows[string]("holder")(c.Metrics(w.ctx)) }},
	{"collect", "RRRR", func(c *client.Client, w world) error { return ok(c.Collect(w.ctx)) }},
	{"verify", "RRRA", func(c *client.Client, w world) error { return ok(c.Verify(w.ctx, "node-1")) }},
	{"snapshot", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Snapshot(w.ctx, api.SnapshotRequest{Node: "node-1", Name: "taken"}))
	}},
	{"snapshot", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Snapshot(w.ctx, api.SnapshotRequest{Node: "node-1", Name: "later", OnRelease: true}))
	}},
	{"snapshot", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Snapshot(w.ctx, api.SnapshotRequest{Node: "node-1", Cancel: true}))
	}},

	{"list-deployments", "RHHA", func(c *client.Client, w world) error {
		return shows[[]api.Deployment]("private")(c.Deployments(w.ctx, true, 50))
	}},
	{"stats", "RHAA", func(c *client.Client, w world) error { return shows[api.Stats]("node-1")(c.Stats(w.ctx, 10)) }}, // each sees only their own
	{"get-deployment", "RRRA", func(c *client.Client, w world) error { return ok(c.Deployment(w.ctx, w.deployment)) }},
	{"deployment-log", "RRRA", func(c *client.Client, w world) error { return ok(c.Log(w.ctx, w.deployment, 0, false)) }},
	{"retry", "RRRA", func(c *client.Client, w world) error { return ok(c.Retry(w.ctx, w.deployment, api.RetryRequest{})) }},
	{"retry", "RRRR", func(c *client.Client, w world) error { return ok(c.Retry(w.ctx, 1, api.RetryRequest{})) }}, // the expired holder's own
	{"preview", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Preview(w.ctx, api.PreviewRequest{Nodes: "node-1"}))
	}},
	{"cancel", "RRRA", func(c *client.Client, w world) error { return ok(c.Cancel(w.ctx, w.deployment)) }},
	{"deploy", "RRRR", func(c *client.Client, w world) error {
		return ok(c.Deploy(w.ctx, api.DeployRequest{Environment: simtest.Environment, Nodes: "node-[1-2]"}))
	}},
	{"deploy", "RRRA", func(c *client.Client, w world) error {
		return ok(c.Deploy(w.ctx, api.DeployRequest{Environment: simtest.Environment, Nodes: "node-1"}))
	}},

	{"job-start", "RRRR", func(c *client.Client, w world) error {
		return c.Scheduler("slurm").Start(w.ctx, scheduler.Job{ID: "1", User: "other", Nodes: []string{"node-3"}})
	}},
	{"job-end", "RRRR", func(c *client.Client, w world) error { return c.Scheduler("slurm").End(w.ctx, "1", 0) }},
	{"poll-stamp", "RRRR", func(c *client.Client, w world) error { return ok(c.Scheduler("slurm").Await(w.ctx, 0)) }},
	{"poll-report", "RRRR", func(c *client.Client, w world) error { return ok(c.Scheduler("slurm").Sync(w.ctx, scheduler.Report{})) }},
	{"job-reservation", "RHHH", func(c *client.Client, w world) error { return ok(c.JobReservation(w.ctx, "oar", "1")) }},

	{"create-token", "RRRR", func(c *client.Client, w world) error {
		return ok(c.CreateToken(w.ctx, api.TokenRequest{User: "holder"}))
	}},
	{"list-tokens", "RHHA", func(c *client.Client, w world) error { return shows[[]api.Token]("holder")(c.Tokens(w.ctx)) }},
	{"revoke-token", "RHHA", func(c *client.Client, w world) error { return ok(c.RevokeToken(w.ctx, w.token)) }},
	{"audit", "RRRA", func(c *client.Client, w world) error { return ok(c.Audit(w.ctx, "holder", "", time.Time{}, 100)) }},
	{"audit", "RHHA", func(c *client.Client, w world) error {
		return shows[[]api.Action]("holder/private@1")(c.Audit(w.ctx, "", "", time.Time{}, 1000))
	}},
	{"usage", "RHHA", func(c *client.Client, w world) error {
		return shows[[]api.Usage]("holder")(c.Usage(w.ctx, time.Time{}, time.Time{}))
	}},

	{"reserve", "RAAA", func(c *client.Client, w world) error {
		return ok(c.Reserve(w.ctx, api.ReserveRequest{Nodes: "node-2", Soonest: true, Start: time.Now().Add(time.Hour), Length: api.LengthOf(time.Hour)}))
	}},
	{"list-reservations", "RAAA", func(c *client.Client, w world) error { return ok(c.Reservations(w.ctx, time.Time{})) }},
	{"get-reservation", "RAAA", func(c *client.Client, w world) error { return ok(c.Reservation(w.ctx, w.reservation, false)) }},
	{"extend", "RRRA", func(c *client.Client, w world) error { return ok(c.Extend(w.ctx, w.reservation, time.Minute)) }},
	{"extend", "RRRR", func(c *client.Client, w world) error { return ok(c.Extend(w.ctx, 1, time.Hour)) }}, // the expired one
	{"release", "RRRA", func(c *client.Client, w world) error { return ok(c.Release(w.ctx, w.reservation)) }},
}

func TestEveryOperationForEveryRole(t *testing.T) {
	s := simtest.Start(t, 3, "scheduler \"slurm\" {\n account = \"slurm\"\n nodes = \"node-3\"\n}")
	ctx := t.Context()

	operations := map[string]bool{}
	for _, path := range s.Server().API.Paths {
		for _, op := range []*huma.Operation{path.Get, path.Post, path.Put, path.Patch, path.Delete, path.Head, path.Options, path.Trace} {
			if op != nil {
				operations[op.OperationID] = true
			}
		}
	}
	var listed []string
	for _, r := range table {
		listed = append(listed, r.operation)
	}
	if have, want := slices.Compact(slices.Sorted(slices.Values(listed))), slices.Sorted(maps.Keys(operations)); !slices.Equal(have, want) {
		t.Fatalf("the table has\n%v\nbut the API has\n%v", have, want)
	}

	callers := map[string]*client.Client{"other": s.As("other"), "expired": s.As("expired"), "holder": s.As("holder")}
	genuine, err := s.Login(ctx, "holder")
	s.Check(err)
	forged, err := client.ParseLogin("AAAA" + genuine)
	s.Check(err)
	callers["anonymous"] = forged.Client()

	s.Active(callers["expired"].Reserve(ctx, api.ReserveRequest{Nodes: "node-1", Length: api.LengthOf(5 * time.Second)}))
	s.Deploy(callers["expired"], "node-1")
	tunnel, _, err := callers["expired"].SSH(ctx, "node-1", "")
	s.Check(err)
	_, _ = io.Copy(io.Discard, tunnel) // which ends when the reservation does
	s.Eventually("node-1 is clean", func() bool { n := s.Statuses()[0]; return n.State == "standby" && n.Holder == "" })

	holder := callers["holder"]
	w := world{ctx: ctx, tar: imagetest.System(t)}
	w.reservation = s.Active(holder.Reserve(ctx, api.ReserveRequest{Nodes: "node-1", Length: api.LengthOf(time.Hour)})).ID
	image, err := holder.Upload(ctx, "private", bytes.NewReader(imagetest.System(t, imagetest.Regular("secret", []byte("x")))))
	s.Check(err)
	w.image = image.Digest
	s.Check(ok(holder.Register(ctx, api.Definition{Name: "private", Image: w.image})))
	d, err := holder.Deploy(ctx, api.DeployRequest{Environment: "private", Nodes: "node-1"})
	s.Check(err)
	w.deployment = d.ID
	s.Eventually("it is deployed", func() bool { d, _ := holder.Deployment(ctx, d.ID); return d.State == api.Done })
	spare, err := s.Client.CreateToken(ctx, api.TokenRequest{User: "holder"})
	s.Check(err)
	w.token = spare.ID

	for _, r := range table {
		for i, role := range roles {
			err := r.call(callers[role], w)
			got := '?'
			switch kind := fault.KindOf(err); {
			case err == nil, kind == fault.Conflict: // permitted, but there is nothing to cancel or retry
				got = allowed
			case kind == fault.Forbidden:
				got = refused
			case kind == fault.NotFound:
				got = hidden
			}
			if want := rune(r.verdicts[i]); got != want {
				t.Errorf("%s as %s: got %c, want %c (error: %v)", r.operation, role, got, want, err)
			}
		}
	}
}
