package standin

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

type ec2 struct{ *Cloud }

// ec2Reply has the fields of every reply. The SDK does not look at the name of the root.
type ec2Reply struct {
	XMLName      xml.Name         `xml:"Response"`
	Reservations []ec2Reservation `xml:"reservationSet>item"`
	Instances    []ec2Instance    `xml:"instancesSet>item"`
	Groups       []ec2Group       `xml:"securityGroupInfo>item"`
	VPCs         []string         `xml:"subnetSet>item>vpcId"`
	GroupID      string           `xml:"groupId,omitempty"`
	NextToken    string           `xml:"nextToken,omitempty"`
	Code         string           `xml:"Errors>Error>Code,omitempty"`
	Message      string           `xml:"Errors>Error>Message,omitempty"`
	RequestID    string           `xml:"RequestID"`
}

type ec2Reservation struct {
	Instance ec2Instance `xml:"instancesSet>item"`
}

type ec2Instance struct {
	ID       string   `xml:"instanceId"`
	State    string   `xml:"instanceState>name"`
	IP       string   `xml:"ipAddress,omitempty"`
	Launched string   `xml:"launchTime"`
	Tags     []ec2Tag `xml:"tagSet>item"`
}

type ec2Group struct {
	ID    string    `xml:"groupId"`
	Rules []ec2Rule `xml:"ipPermissions>item"`
	Tags  []ec2Tag  `xml:"tagSet>item"`
}

type ec2Rule struct {
	Protocol string `xml:"ipProtocol"`
	From     string `xml:"fromPort"`
	To       string `xml:"toPort"`
	CIDR     string `xml:"ipRanges>item>cidrIp"`
}

type ec2Tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

var ec2States = map[stage]string{starting: "pending", running: "running", off: "stopped", deleting: "shutting-down", gone: "terminated"}

func badRequest(code string) *refusal {
	return &refusal{http.StatusBadRequest, code, "refused by the stand-in"}
}

func (ec2) operation(r *http.Request) string { return r.FormValue("Action") }

func (e ec2) serve(w http.ResponseWriter, r *http.Request, throttled bool) {
	action := map[string]func(url.Values, *ec2Reply) *refusal{
		"RunInstances": e.run, "DescribeInstances": e.describeInstances, "TerminateInstances": e.terminate,
		"CreateSecurityGroup": e.createGroup, "AuthorizeSecurityGroupIngress": e.authorize,
		"DescribeSecurityGroups": e.describeGroups, "DeleteSecurityGroup": e.deleteGroup, "DescribeSubnets": e.describeSubnets,
	}[e.operation(r)]
	reply, refused := &ec2Reply{RequestID: fmt.Sprint("request-", e.requests[e.operation(r)])}, badRequest("InvalidAction")
	switch {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential="+e.settings.Key+"/"):
		refused = &refusal{http.StatusUnauthorized, "AuthFailure", "the access credentials could not be validated"}
	case throttled:
		refused = &refusal{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	case action != nil:
		refused = action(r.Form, reply)
	}
	if refused != nil {
		w.WriteHeader(refused.status)
		reply.Code, reply.Message = refused.code, refused.message
	}
	_ = xml.NewEncoder(w).Encode(reply)
}

// numbered reads a list, whose keys count from 1.
func numbered(form url.Values, format string) (values []string) {
	for i := 1; form.Has(fmt.Sprintf(format, i)); i++ {
		values = append(values, form.Get(fmt.Sprintf(format, i)))
	}
	return values
}

func tagsFor(form url.Values, resource string) map[string]string {
	tags := map[string]string{}
	prefix := fmt.Sprint("TagSpecification.", 1+slices.Index(numbered(form, "TagSpecification.%d.ResourceType"), resource))
	for i, key := range numbered(form, prefix+".Tag.%d.Key") {
		tags[key] = form.Get(fmt.Sprintf("%s.Tag.%d.Value", prefix, i+1))
	}
	return tags
}

func showTags(labels map[string]string) (tags []ec2Tag) {
	for key, value := range labels {
		tags = append(tags, ec2Tag{key, value})
	}
	return tags
}

// shows applies the lag of reads, and the request's filters.
func (e ec2) shows(form url.Values, created time.Time, tags map[string]string, state string) bool {
	for i, name := range numbered(form, "Filter.%d.Name") {
		value := state
		if key, isTag := strings.CutPrefix(name, "tag:"); isTag {
			value = tags[key]
		}
		if !slices.Contains(numbered(form, fmt.Sprint("Filter.", i+1, ".Value.%d")), value) {
			return false
		}
	}
	return e.clock.Since(created) >= e.settings.Lag
}

// nextPage gives fewer results than were asked for, as EC2 may.
func nextPage[T any](form url.Values, reply *ec2Reply, all []T) []T {
	offset, _ := strconv.Atoi(form.Get("NextToken"))
	items, more := page(all, offset, pageSize)
	if more {
		reply.NextToken = strconv.Itoa(offset + pageSize)
	}
	return items
}

func instanceID(m *Machine) string { return fmt.Sprintf("i-%017x", m.id) }
func groupID(f *Firewall) string   { return fmt.Sprintf("sg-%017x", f.id) }

func (e ec2) group(id string) *Firewall {
	return find(e.firewalls, func(f *Firewall) bool { return groupID(f) == id })
}

func (e ec2) instance(m *Machine) ec2Instance {
	shown := ec2Instance{ID: instanceID(m), State: ec2States[e.stage(m)], Launched: m.created.UTC().Format(time.RFC3339), Tags: showTags(m.Labels)}
	if e.stage(m) == running {
		shown.IP = m.IP.String()
	}
	return shown
}

func (e ec2) run(form url.Values, reply *ec2Reply) *refusal {
	m := &Machine{
		Size: form.Get("InstanceType"), Location: form.Get("Placement.AvailabilityZone"), Labels: tagsFor(form, "instance"),
		Firewall: e.group(form.Get("NetworkInterface.1.SecurityGroupId.1")), token: form.Get("ClientToken"), request: form.Encode(),
	}
	m.Name = m.Labels["Name"]
	data, err := base64.StdEncoding.DecodeString(form.Get("UserData"))
	// A token holds only within a zone.
	earlier := find(e.machines, func(other *Machine) bool { return other.token == m.token && other.Location == m.Location })
	switch {
	case err != nil || len(data) > 16<<10 || len(m.token) > 64 || m.Size == UnknownSize:
		return badRequest("InvalidParameterValue")
	case form.Get("ImageId") == ForbiddenImage:
		return &refusal{http.StatusBadRequest, "SsmAccessDenied", "arn:aws:iam::111122223333:user/usher may not call ssm:GetParameters"}
	case earlier != nil && e.stage(earlier) == gone:
		return badRequest("IdempotentInstanceTerminated")
	case earlier != nil && earlier.request != m.request:
		return badRequest("IdempotentParameterMismatch")
	case earlier != nil:
		m = earlier
	case m.Firewall == nil:
		return badRequest("InvalidGroup.NotFound")
	case m.Firewall.vpc != vpcOf(form.Get("NetworkInterface.1.SubnetId")):
		return badRequest("InvalidParameter")
	case len(e.existing()) >= e.settings.Quota:
		return badRequest("VcpuLimitExceeded")
	default:
		if compressed, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, _ = io.ReadAll(compressed)
		}
		m.UserData = string(data)
		e.addMachine(m)
	}
	reply.Instances = []ec2Instance{e.instance(m)}
	return nil
}

func (e ec2) describeInstances(form url.Values, reply *ec2Reply) *refusal {
	shown := where(e.machines, func(m *Machine) bool { return e.shows(form, m.created, m.Labels, ec2States[e.stage(m)]) })
	for _, m := range nextPage(form, reply, shown) {
		reply.Reservations = append(reply.Reservations, ec2Reservation{e.instance(m)})
	}
	return nil
}

func (e ec2) terminate(form url.Values, _ *ec2Reply) *refusal {
	for _, id := range numbered(form, "InstanceId.%d") {
		m := find(e.machines, func(m *Machine) bool { return instanceID(m) == id })
		if m == nil {
			return badRequest("InvalidInstanceID.NotFound")
		}
		m.deleted = cmp.Or(m.deleted, e.clock.Now())
	}
	return nil
}

// vpcOf gives each subnet a VPC of its own. With no subnet it is empty, for the default VPC.
func vpcOf(subnet string) string { return strings.Replace(subnet, "subnet-", "vpc-", 1) }

func (ec2) describeSubnets(form url.Values, reply *ec2Reply) *refusal {
	reply.VPCs = []string{vpcOf(form.Get("SubnetId.1"))}
	return nil
}

func (e ec2) createGroup(form url.Values, reply *ec2Reply) *refusal {
	f := &Firewall{name: form.Get("GroupName"), vpc: form.Get("VpcId"), Labels: tagsFor(form, "security-group")}
	if find(e.firewalls, func(other *Firewall) bool { return other.name == f.name && other.vpc == f.vpc }) != nil {
		return badRequest("InvalidGroup.Duplicate")
	}
	e.addFirewall(f)
	reply.GroupID = groupID(f)
	return nil
}

func (e ec2) authorize(form url.Values, _ *ec2Reply) *refusal {
	f := e.group(form.Get("GroupId"))
	if f == nil {
		return badRequest("InvalidGroup.NotFound")
	}
	ports := slices.Compact([]string{form.Get("IpPermissions.1.FromPort"), form.Get("IpPermissions.1.ToPort")})
	for _, source := range append(numbered(form, "IpPermissions.1.IpRanges.%d.CidrIp"), numbered(form, "IpPermissions.1.Ipv6Ranges.%d.CidrIpv6")...) {
		rule := fmt.Sprint(form.Get("IpPermissions.1.IpProtocol"), " ", strings.Join(ports, "-"), " ", source)
		if slices.Contains(f.Rules, rule) {
			return badRequest("InvalidPermission.Duplicate")
		}
		f.Rules = append(f.Rules, rule)
	}
	return nil
}

func (e ec2) describeGroups(form url.Values, reply *ec2Reply) *refusal {
	for _, f := range nextPage(form, reply, where(e.firewalls, func(f *Firewall) bool { return e.shows(form, f.created, f.Labels, "") })) {
		group := ec2Group{ID: groupID(f), Tags: showTags(f.Labels)}
		for _, rule := range f.Rules {
			words := strings.Fields(rule)
			group.Rules = append(group.Rules, ec2Rule{words[0], words[1], words[1], words[2]})
		}
		reply.Groups = append(reply.Groups, group)
	}
	return nil
}

func (e ec2) deleteGroup(form url.Values, _ *ec2Reply) *refusal {
	switch f := e.group(form.Get("GroupId")); {
	case f == nil:
		return badRequest("InvalidGroup.NotFound")
	case !e.removeFirewall(f):
		return badRequest("DependencyViolation")
	}
	return nil
}
