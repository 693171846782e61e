package ipmi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// redfish is a bmclib provider after DMTF's DSP0266. It uses basic authentication, which takes none of a BMC's few session slots.
type redfish struct {
	cfg      Config
	client   *http.Client // between Open and Close
	password string
	system   string // the path of the machine, once it is known
}

type link struct {
	Path string `json:"@odata.id"`
}

type computerSystem struct {
	ETag       string `json:"@odata.etag"`
	PowerState string
	Links      struct{ Chassis []link }
	Actions    struct {
		Reset struct {
			Target string   `json:"target"`
			Types  []string `json:"ResetType@Redfish.AllowableValues"`
		} `json:"#ComputerSystem.Reset"`
	}
}

var errRejected = errors.New("BMC rejected the request")

func (r *redfish) Open(ctx context.Context) (err error) {
	if r.password, err = r.cfg.Password(); err != nil {
		return r.cfg.failf(err, "cannot be used: %v", err)
	}
	r.client = &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: r.verify}},
		// Some add a slash that way. The password must not follow elsewhere.
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if next.URL.Scheme != "https" || next.URL.Host != before[0].URL.Host || len(before) > 3 || next.Method != before[0].Method {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	if r.system != "" {
		return nil
	}
	var systems struct{ Members []link }
	if _, err = r.call(ctx, "list its machines", http.MethodGet, "/redfish/v1/Systems", "", nil, &systems); err == nil {
		err = r.choose(systems.Members)
	}
	if err != nil {
		r.client.CloseIdleConnections()
	}
	return err
}

func (r *redfish) verify(s tls.ConnectionState) error {
	if err := r.cfg.Redfish.Trust(r.cfg.Addr, s.PeerCertificates); err != nil {
		return r.cfg.failf(ErrCertificate, "is not trusted: %v", err)
	}
	return nil
}

// choose does not guess among several: it would switch off another's machine.
func (r *redfish) choose(systems []link) error {
	var ids []string
	for _, s := range systems {
		path := strings.TrimSuffix(s.Path, "/")
		id := path[strings.LastIndexByte(path, '/')+1:]
		if ids = append(ids, id); id == r.cfg.Redfish.System || r.cfg.Redfish.System == "" && len(systems) == 1 {
			r.system = s.Path
			return nil
		}
	}
	return r.cfg.failf(nil, "has the machines %.40q; name one with system", ids)
}

func (r *redfish) Close(context.Context) error {
	r.client.CloseIdleConnections()
	return nil
}

// call returns the answer's ETag.
func (r *redfish) call(ctx context.Context, action, method, path, ifMatch string, body []byte, answer any) (string, error) {
	if !strings.HasPrefix(path, "/") {
		return "", r.cfg.failf(ErrUnsupported, "does not offer to %s", action)
	}
	req, err := http.NewRequestWithContext(ctx, method, "https://"+r.cfg.Addr.String()+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.SetBasicAuth(r.cfg.Username, r.password)
	req.Header.Set("OData-Version", "4.0")
	req.Header.Set("Accept", "application/json")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if ifMatch != "" {
		req.Header.Set("If-Match", ifMatch)
	}
	resp, err := r.client.Do(req)
	if errors.Is(err, ErrCertificate) {
		return "", err
	} else if err != nil {
		return "", r.cfg.failf(ErrNoAnswer, "does not answer when asked to %s; check its address, and that Redfish is on (%v)", action, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, 4<<20))
	if resp.StatusCode >= http.StatusMultipleChoices {
		return "", r.refusal(action, resp, data)
	}
	if err == nil && answer != nil {
		err = json.Unmarshal(data, answer)
	}
	if err != nil {
		return "", r.cfg.failf(nil, "gave no proper answer when asked to %s: %v", action, err)
	}
	return resp.Header.Get("ETag"), nil
}

func (r *redfish) refusal(action string, resp *http.Response, body []byte) error {
	var said struct {
		Error struct {
			Message string
			More    []struct{ Message string } `json:"@Message.ExtendedInfo"`
		}
	}
	_ = json.Unmarshal(body, &said)
	if len(said.Error.More) > 0 {
		said.Error.Message = said.Error.More[0].Message
	}
	cause := errRejected
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return r.cfg.failf(ErrAuth, "rejected user %q", r.cfg.Username)
	case http.StatusForbidden:
		return r.cfg.failf(ErrAuth, "does not let user %q %s; give it the role Operator", r.cfg.Username, action)
	case http.StatusNotFound:
		cause = ErrUnsupported
	case http.StatusConflict, http.StatusPreconditionFailed, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		cause = errBusy
	}
	return r.cfg.failf(cause, "refused to %s: %.200q", action, cmp.Or(said.Error.Message, resp.Status))
}

func (r *redfish) machine(ctx context.Context) (s computerSystem, _ error) {
	etag, err := r.call(ctx, "describe the machine", http.MethodGet, r.system, "", nil, &s)
	s.ETag = cmp.Or(etag, s.ETag)
	return s, err
}

// PowerStateGet takes a machine that is on its way off for still on, since "off" is relied on.
func (r *redfish) PowerStateGet(ctx context.Context) (string, error) {
	s, err := r.machine(ctx)
	switch state := strings.ToLower(s.PowerState); {
	case err != nil:
		return "", err
	case state == "off":
		return string(Off), nil
	case state == "":
		return "", r.cfg.failf(errBusy, "does not know the machine's power state")
	}
	return string(On), nil
}

func (r *redfish) PowerSet(ctx context.Context, state string) (bool, error) {
	s, err := r.machine(ctx)
	if err != nil {
		return false, err
	}
	reset, kind := s.Actions.Reset, "ForceOff"
	if State(state) == On {
		if kind = "On"; slices.Contains(reset.Types, "ForceOn") && !slices.Contains(reset.Types, kind) {
			kind = "ForceOn"
		}
	}
	_, err = r.call(ctx, "turn the machine "+state, http.MethodPost, reset.Target, "", fmt.Appendf(nil, `{"ResetType":%q}`, kind), nil)
	return err == nil, err
}

func (r *redfish) BootDeviceSet(ctx context.Context, dev string, _, efi bool) (bool, error) {
	s, err := r.machine(ctx)
	if err != nil {
		return false, err
	}
	target, mode := "Pxe", "Legacy"
	if Device(dev) == Disk {
		target = "Hdd"
	}
	if efi {
		mode = "UEFI"
	}
	// Some BMCs refuse the mode, which is then the firmware's own.
	for _, more := range []string{fmt.Sprintf(`,"BootSourceOverrideMode":%q`, mode), ""} {
		body := fmt.Appendf(nil, `{"Boot":{"BootSourceOverrideEnabled":"Once","BootSourceOverrideTarget":%q%s}}`, target, more)
		if _, err = r.call(ctx, "set the boot device", http.MethodPatch, r.system, s.ETag, body, nil); !errors.Is(err, errRejected) {
			break
		}
	}
	return err == nil, err
}

// watts reads EnvironmentMetrics, or else Power, which that replaced in 2020.
func (r *redfish) watts(ctx context.Context) (float64, error) {
	const action = "report the power draw"
	s, err := r.machine(ctx)
	if err != nil {
		return 0, err
	}
	var chassis struct{ Power, EnvironmentMetrics link }
	if _, err := r.call(ctx, action, http.MethodGet, append(s.Links.Chassis, link{})[0].Path, "", nil, &chassis); err != nil {
		return 0, err
	}
	for _, path := range []string{chassis.EnvironmentMetrics.Path, chassis.Power.Path} {
		var meter struct {
			PowerWatts   struct{ Reading *float64 }
			PowerControl []struct{ PowerConsumedWatts *float64 }
		}
		if _, err := r.call(ctx, action, http.MethodGet, path, "", nil, &meter); err != nil && !errors.Is(err, ErrUnsupported) {
			return 0, err
		}
		if len(meter.PowerControl) > 0 {
			meter.PowerWatts.Reading = meter.PowerControl[0].PowerConsumedWatts
		}
		if watts := meter.PowerWatts.Reading; watts != nil {
			return *watts, nil
		}
	}
	return 0, r.cfg.failf(ErrUnsupported, "has no power meter")
}
