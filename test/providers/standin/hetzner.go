package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// RootPassword is in the reply to each Hetzner create.
const RootPassword = "root-password-of-the-server"

type hetzner struct{ *Cloud }

// refusal is an error of either API.
type refusal struct {
	status        int
	code, message string
}

var (
	hetznerNotFound  = &refusal{http.StatusNotFound, "not_found", "not found"}
	hetznerNameTaken = &refusal{http.StatusConflict, "uniqueness_error", "name is already used"}
)

func (hetzner) operation(r *http.Request) string {
	return r.Method + " " + strings.TrimRight(r.URL.Path, "/0123456789")
}

func (h hetzner) serve(w http.ResponseWriter, r *http.Request, throttled bool) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Correlation-Id", fmt.Sprint("request-", h.requests[h.operation(r)]))
	reply, refused := h.answer(r, throttled)
	if refused != nil {
		w.WriteHeader(refused.status)
		reply = map[string]any{"error": map[string]string{"code": refused.code, "message": refused.message}}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (h hetzner) answer(r *http.Request, throttled bool) (any, *refusal) {
	switch {
	case r.Header.Get("Authorization") != "Bearer "+h.settings.Key:
		return nil, &refusal{http.StatusUnauthorized, "unauthorized", "unable to authenticate"}
	case throttled:
		return nil, &refusal{http.StatusTooManyRequests, "rate_limit_exceeded", "limit of 3600 requests per hour reached"}
	}
	id, _ := strconv.ParseInt(r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:], 10, 64)
	switch query := r.URL.Query(); h.operation(r) {
	case "GET /servers":
		return paged(query, "servers", where(h.existing(), func(m *Machine) bool { return selects(query, m.Name, m.Labels) }), h.server), nil
	case "GET /firewalls":
		return paged(query, "firewalls", where(h.firewalls, func(f *Firewall) bool { return selects(query, f.name, f.Labels) }), h.firewall), nil
	case "POST /servers":
		return h.createServer(r)
	case "POST /firewalls":
		return h.createFirewall(r)
	case "DELETE /servers":
		return schema.ServerDeleteResponse{}, h.deleteServer(id)
	case "DELETE /firewalls":
		return struct{}{}, h.deleteFirewall(id)
	}
	return nil, hetznerNotFound
}

func selects(query url.Values, name string, labels map[string]string) bool {
	key, value, _ := strings.Cut(query.Get("label_selector"), "=")
	return cmp.Or(query.Get("name"), name) == name && labels[key] == value
}

func paged[T, Shown any](query url.Values, key string, all []T, show func(T) Shown) any {
	number, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
	size, _ := strconv.Atoi(cmp.Or(query.Get("per_page"), "25"))
	pagination := schema.MetaPagination{Page: number, PerPage: min(size, pageSize), TotalEntries: len(all)}
	items, more := page(all, (number-1)*pagination.PerPage, pagination.PerPage)
	if more {
		pagination.NextPage = number + 1
	}
	shown := make([]Shown, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return map[string]any{key: shown, "meta": schema.Meta{Pagination: &pagination}}
}

func (h hetzner) server(m *Machine) schema.Server {
	status := map[stage]string{starting: "initializing", running: "running", off: "off", deleting: "deleting"}[h.stage(m)]
	if status == "initializing" && h.clock.Since(m.created) >= h.settings.Transition/2 {
		status = "off" // It is created, and then started.
	}
	return schema.Server{
		ID: m.id, Name: m.Name, Status: status, Created: m.created, Labels: m.Labels,
		PublicNet: schema.ServerPublicNet{IPv4: schema.ServerPublicNetIPv4{IP: m.IP.String()}},
	}
}

func (h hetzner) firewall(f *Firewall) schema.Firewall {
	shown := schema.Firewall{ID: f.id, Name: f.name, Labels: f.Labels, Created: f.created}
	for _, m := range h.users(f) {
		shown.AppliedTo = append(shown.AppliedTo, schema.FirewallResource{Type: "server", Server: &schema.FirewallResourceServer{ID: m.id}})
	}
	return shown
}

func (h hetzner) createServer(r *http.Request) (any, *refusal) {
	var request schema.ServerCreateRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, &refusal{http.StatusBadRequest, "json_error", err.Error()}
	}
	m := &Machine{Name: request.Name, Size: request.ServerType.Name, Location: request.Location, UserData: request.UserData}
	if request.Labels != nil {
		m.Labels = *request.Labels
	}
	for _, wanted := range request.Firewalls {
		if m.Firewall = find(h.firewalls, func(f *Firewall) bool { return f.id == wanted.Firewall }); m.Firewall == nil {
			return nil, hetznerNotFound
		}
	}
	switch {
	case m.Size == UnknownSize || len(m.UserData) > 32<<10:
		return nil, &refusal{http.StatusUnprocessableEntity, "invalid_input", "invalid input in server_type or user_data"}
	case find(h.existing(), func(other *Machine) bool { return other.Name == m.Name }) != nil:
		return nil, hetznerNameTaken
	case len(h.existing()) >= h.settings.Quota:
		return nil, &refusal{http.StatusForbidden, "resource_limit_exceeded", "server limit reached"}
	}
	h.addMachine(m)
	return schema.ServerCreateResponse{Server: h.server(m), RootPassword: new(RootPassword)}, nil
}

func (h hetzner) createFirewall(r *http.Request) (any, *refusal) {
	const maxFirewalls = 50
	var request schema.FirewallCreateRequest
	switch err := json.NewDecoder(r.Body).Decode(&request); {
	case err != nil:
		return nil, &refusal{http.StatusBadRequest, "json_error", err.Error()}
	case find(h.firewalls, func(f *Firewall) bool { return f.name == request.Name }) != nil:
		return nil, hetznerNameTaken
	case len(h.firewalls) >= maxFirewalls:
		return nil, &refusal{http.StatusForbidden, "resource_limit_exceeded", "firewall limit reached"}
	}
	f := &Firewall{name: request.Name}
	if request.Labels != nil {
		f.Labels = *request.Labels
	}
	for _, rule := range request.Rules {
		for _, source := range rule.SourceIPs {
			f.Rules = append(f.Rules, fmt.Sprint(rule.Protocol, " ", *rule.Port, " ", source))
		}
	}
	h.addFirewall(f)
	return schema.FirewallCreateResponse{Firewall: h.firewall(f)}, nil
}

func (h hetzner) deleteServer(id int64) *refusal {
	m := find(h.existing(), func(m *Machine) bool { return m.id == id })
	switch {
	case m == nil:
		return hetznerNotFound
	case h.stage(m) == starting || h.stage(m) == deleting:
		return &refusal{http.StatusLocked, "locked", "another action is running"}
	}
	m.deleted = h.clock.Now()
	return nil
}

func (h hetzner) deleteFirewall(id int64) *refusal {
	f := find(h.firewalls, func(f *Firewall) bool { return f.id == id })
	// A firewall is detached a while after its server has gone.
	detaching := find(h.machines, func(m *Machine) bool { return m.Firewall == f && h.clock.Since(m.deleted) < h.settings.Transition*3/2 })
	switch {
	case f == nil:
		return hetznerNotFound
	case detaching != nil || !h.removeFirewall(f):
		return &refusal{http.StatusUnprocessableEntity, "resource_in_use", "firewall is still in use"}
	}
	return nil
}
