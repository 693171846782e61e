// Package redfishtest is as much of a Redfish service as it takes to switch a machine.
package redfishtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

// Machine is what a Service switches.
type Machine interface {
	IsOn() bool
	SetPower(on bool)
	BootOnce(network bool)
}

// Service is an http.Handler. Its other fields are ways in which real ones differ.
type Service struct {
	Machine            Machine
	Username, Password string
	Watts              float64 // 0 for no meter

	RefusesMode bool // BootSourceOverrideMode
	OldMeter    bool // Power, in place of EnvironmentMetrics
	Twin        bool // it has a second machine

	mu      sync.Mutex
	changes int // a PATCH must have the ETag that comes of this
}

const (
	system  = "/redfish/v1/Systems/1"
	chassis = "/redfish/v1/Chassis/1"
	reset   = system + "/Actions/ComputerSystem.Reset"
)

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("ETag", fmt.Sprintf(`"%d"`, s.changes))
	status, body := s.answer(r)
	if w.WriteHeader(status); status >= http.StatusBadRequest {
		body = fmt.Sprintf(`{"error":{"code":"Base.1.0.GeneralError","message":"See ExtendedInfo.","@Message.ExtendedInfo":[{"Message":%q}]}}`, body)
	}
	fmt.Fprint(w, body)
}

func (s *Service) answer(r *http.Request) (status int, body string) {
	switch user, password, _ := r.BasicAuth(); {
	case r.URL.Path == "/redfish":
		return http.StatusOK, `{"v1":"/redfish/v1/"}`
	case r.URL.Path == "/redfish/v1/":
		return http.StatusOK, `{"@odata.id":"/redfish/v1/","RedfishVersion":"1.6.0","Systems":{"@odata.id":"/redfish/v1/Systems"}}`
	case user != s.Username || password != s.Password:
		return http.StatusUnauthorized, "Unknown user or password."
	case r.Method == http.MethodGet:
		if body = s.resource(r.URL.Path); body != "" {
			return http.StatusOK, body
		}
	case r.Method == http.MethodPatch && r.URL.Path == system, r.Method == http.MethodPost && r.URL.Path == reset:
		return s.change(r)
	}
	return http.StatusNotFound, "No such resource."
}

func (s *Service) resource(path string) string {
	switch {
	case path == "/redfish/v1/Systems" && s.Twin:
		return `{"Members":[{"@odata.id":"/redfish/v1/Systems/0"},{"@odata.id":"` + system + `"}]}`
	case path == "/redfish/v1/Systems":
		return `{"Members":[{"@odata.id":"` + system + `"}]}`
	case path == system:
		return fmt.Sprintf(`{"@odata.id":%q,"Id":"1","PowerState":%q,"Links":{"Chassis":[{"@odata.id":%q}]},
			"Boot":{"BootSourceOverrideEnabled":"Disabled","BootSourceOverrideTarget":"None","BootSourceOverrideTarget@Redfish.AllowableValues":["None","Pxe","Hdd"]},
			"Actions":{"#ComputerSystem.Reset":{"target":%q,"ResetType@Redfish.AllowableValues":["On","ForceOff"]}}}`,
			system, map[bool]string{true: "On", false: "Off"}[s.Machine.IsOn()], chassis, reset)
	case path == chassis:
		return `{"Power":{"@odata.id":"` + chassis + `/Power"},"EnvironmentMetrics":{"@odata.id":"` + chassis + `/EnvironmentMetrics"}}`
	case path == chassis+"/Power" && s.OldMeter:
		return fmt.Sprintf(`{"PowerControl":[{"PowerConsumedWatts":%g}]}`, s.Watts)
	case path == chassis+"/EnvironmentMetrics" && !s.OldMeter && s.Watts != 0:
		return fmt.Sprintf(`{"PowerWatts":{"Reading":%g}}`, s.Watts)
	}
	return ""
}

func (s *Service) change(r *http.Request) (int, string) {
	var asked struct {
		ResetType string
		Boot      struct{ BootSourceOverrideEnabled, BootSourceOverrideTarget, BootSourceOverrideMode string }
	}
	switch err := json.NewDecoder(r.Body).Decode(&asked); {
	case err != nil:
		return http.StatusBadRequest, err.Error()
	case asked.ResetType == "On", asked.ResetType == "ForceOff":
		s.Machine.SetPower(asked.ResetType == "On")
	case r.Header.Get("If-Match") != fmt.Sprintf(`"%d"`, s.changes):
		return http.StatusPreconditionRequired, "If-Match is missing or stale."
	case asked.Boot.BootSourceOverrideEnabled != "Once", s.RefusesMode && asked.Boot.BootSourceOverrideMode != "":
		return http.StatusBadRequest, "A property cannot be written."
	default:
		s.Machine.BootOnce(asked.Boot.BootSourceOverrideTarget == "Pxe")
	}
	s.changes++
	return http.StatusNoContent, ""
}
