package api

// Login is how to log in to some BMCs. Its paths are on the server.
type Login struct {
	Protocol     string `json:"protocol" enum:"ipmi,redfish"`
	Username     string `json:"username"`
	PasswordFile string `json:"password_file"`
	CAFile       string `json:"ca_file,omitempty"`
}

// DiscoverRequest looks for machines that the site does not know.
type DiscoverRequest struct {
	Names      string `json:"names,omitempty" doc:"A node set, of which those that are free are given out in order."`
	Replace    string `json:"replace,omitempty" doc:"In place of names and BMCs: nodes that have a new board."`
	Network    string `json:"network,omitempty"`
	FirstIP    string `json:"first_ip,omitempty"`
	BMCs       string `json:"bmcs,omitempty" doc:"Addresses as a node set, such as 10.1.0.[1-64]."`
	Login      Login  `json:"login"`
	SecureBoot bool   `json:"secure_boot,omitempty"`
	Running    bool   `json:"running,omitempty" doc:"Restart machines that are on."`
	Seconds    int    `json:"seconds,omitempty" minimum:"0" maximum:"86400" doc:"How long to wait for them."`
}

// Machine is a row of an inventory. Without a Name it is a BMC that gave nothing.
type Machine struct {
	Name       string            `json:"name,omitempty"`
	MACs       []string          `json:"macs,omitempty" doc:"The one that boots comes first."`
	IP         string            `json:"ip,omitempty"`
	BMC        string            `json:"bmc,omitempty"`
	Firmware   string            `json:"firmware,omitempty"`
	Arch       string            `json:"arch,omitempty"`
	SecureBoot bool              `json:"secure_boot,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Summary    string            `json:"summary,omitempty"`
	Error      string            `json:"error,omitempty"`
}
