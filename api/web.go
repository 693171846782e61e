package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/deployer-hpc/deployer/images"
)

// WebPath is where the dashboard is. Below it only a web session counts, whoever passes the request on.
const WebPath = "/web/"

// WebLink logs a browser in, once.
type WebLink struct {
	Code string `json:"code"`
	URL  string `json:"url,omitempty" doc:"If the site has a web address."`
}

// WebURL keeps the code in the part that browsers do not send.
func WebURL(server, code string) string { return server + WebPath + "#login=" + code }

// Change is a message of the event stream. The first has every node.
type Change struct {
	Nodes []Node  `json:"nodes,omitempty" doc:"Those that changed, without their properties."`
	Reset bool    `json:"reset,omitempty" doc:"Nodes is all of them."`
	Log   []Event `json:"log,omitempty" doc:"New lines, of the deployments that the caller may see."`
}

// Visit is a node's part in one deployment.
type Visit struct {
	Deployment int64     `json:"deployment"`
	Step       string    `json:"step"`
	Time       time.Time `json:"time"`
	Attempt    int       `json:"attempt"`
	Seconds    float64   `json:"seconds"`
	Error      string    `json:"error,omitempty"`
}

// Diff is how two versions differ.
type Diff struct {
	Old      string              `json:"old"`
	New      string              `json:"new"`
	Settings []SettingDiff       `json:"settings,omitempty"`
	Files    []images.Difference `json:"files,omitempty"`
	Omitted  int                 `json:"omitted,omitempty" doc:"Files past the limit."`
}

// SettingDiff is one setting's two values, of which one may be missing.
type SettingDiff struct {
	Name string          `json:"name"`
	Old  json.RawMessage `json:"old,omitempty"`
	New  json.RawMessage `json:"new,omitempty"`
}

func (d SettingDiff) String() string {
	return fmt.Sprintf("%s: %s -> %s", d.Name, cmp.Or(string(d.Old), "unset"), cmp.Or(string(d.New), "unset"))
}
