package providers

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/ec2"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/providers/standin"
)

// unseenInstance launches an instance that reads do not show yet, in a group that they do.
func unseenInstance(t *testing.T) (*cloud, subject, provider.Spec, provider.Instance) {
	c, spec := newCloud(t, v1alpha1.ProviderEC2), newSpec(t)
	s := newSubject(t, c.fixture)
	c.loseReply("AuthorizeSecurityGroupIngress")
	_, _ = s.Create(t.Context(), spec)
	s.catchUp()
	instance := s.create(spec)
	s.wantListed()
	return c, s, spec, instance
}

func TestEC2ClientTokens(t *testing.T) {
	t.Parallel()
	c, s, spec, first := unseenInstance(t)
	if again := newSubject(t, c.fixture).create(spec); again.ID != first.ID {
		t.Errorf("the same create gave %s, then %s", first.ID, again.ID)
	}
	upgraded := spec
	upgraded.AllowedDestinations = []string{"changed.test"}
	if again := s.create(upgraded); again.State != provider.Starting || c.Requests("RunInstances") != 3 || len(c.Machines()) != 1 {
		t.Errorf("a create with other parameters gave %+v, and the machines %+v", again, c.Machines())
	}
	s.remove(spec.Name)
	if again := s.create(spec); again.State != provider.Stopped || len(c.Machines()) != 0 {
		t.Errorf("a create after termination gave %+v, and the machines %+v", again, c.Machines())
	}
}

func TestEC2DeleteOutwaitsLaggingReads(t *testing.T) {
	t.Parallel()
	_, s, spec, _ := unseenInstance(t)
	for range 2 {
		check(t, s.Delete(t.Context(), spec.Name))
	}
	s.remove(spec.Name)
	s.wantNothingLeft()
}

func TestEC2RemakesAGroupThatAdmitsOthers(t *testing.T) {
	t.Parallel()
	c, spec := newCloud(t, v1alpha1.ProviderEC2), newSpec(t)
	s := newSubject(t, c.fixture)
	c.loseReply("AuthorizeSecurityGroupIngress")
	for _, source := range []string{"0.0.0.0/0", "192.0.2.0/24"} {
		spec.AllowedSources = prefixes(source)
		if _, err := s.Create(t.Context(), spec); err == nil {
			t.Fatalf("the create for %s succeeded", source)
		}
		s.catchUp()
	}
	s.create(spec)
	if diff := cmp.Diff([]string{fmt.Sprint("tcp ", spec.Port, " 192.0.2.0/24")}, c.Machines()[0].Firewall.Rules); diff != "" {
		t.Error(diff)
	}
}

func TestEC2CredentialChain(t *testing.T) {
	c, file := newCloud(t, v1alpha1.ProviderEC2), filepath.Join(t.TempDir(), "credentials")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	account := provider.Account{Spec: v1alpha1.ProxyProviderSpec{Endpoint: c.Spec.Endpoint}}
	list := func() error {
		p, err := ec2.Open(t.Context(), account)
		if err == nil {
			_, err = p.List(t.Context())
		}
		return err
	}
	check(t, refusedWith(list(), "set spec.ec2.region"))
	t.Setenv("AWS_REGION", "eu-west-1")
	wantError(t, "an empty chain", list(), provider.ErrCredentials)

	check(t, os.WriteFile(file, []byte("[default]\ncredential_process = echo hunter2\n"), 0o600))
	if err := list(); refusedWith(err, "credential_process failed") != nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want the failure of the process without its output", err)
	}
	check(t, os.WriteFile(file, []byte("[default]\naws_access_key_id = first-key\naws_secret_access_key = s\n"), 0o600))
	check(t, list())

	account.Spec = c.Spec
	wantError(t, "an empty Secret beside a chain that works", list(), provider.ErrCredentials)
}

// moto parses the requests independently of the stand-in, and has subnets.
func TestEC2PlacementOnMoto(t *testing.T) {
	t.Parallel()
	account, api := startMoto(t)
	ctx, spec := t.Context(), newSpec(t)
	vpc, err := api.CreateVpc(ctx, &sdk.CreateVpcInput{CidrBlock: new("10.7.0.0/16")})
	check(t, err)
	subnet, err := api.CreateSubnet(ctx, &sdk.CreateSubnetInput{VpcId: vpc.Vpc.VpcId, CidrBlock: new("10.7.0.0/24")})
	check(t, err)
	account.EC2.SubnetID = *subnet.Subnet.SubnetId
	_, err = open(t, account, "ours", "testing").Create(ctx, spec)
	check(t, err)

	found, err := api.DescribeInstances(ctx, &sdk.DescribeInstancesInput{})
	check(t, err)
	instance := found.Reservations[0].Instances[0]
	groups, err := api.DescribeSecurityGroups(ctx, &sdk.DescribeSecurityGroupsInput{GroupIds: []string{*instance.NetworkInterfaces[0].Groups[0].GroupId}})
	check(t, err)
	group := groups.SecurityGroups[0]
	rule := group.IpPermissions[0]
	want := []any{account.EC2.SubnetID, *vpc.Vpc.VpcId, types.HttpTokensStateRequired, 1, int32(spec.Port), int32(spec.Port), "127.0.0.0/8"}
	got := []any{*instance.SubnetId, *group.VpcId, instance.MetadataOptions.HttpTokens, len(group.IpPermissions), *rule.FromPort, *rule.ToPort, *rule.IpRanges[0].CidrIp}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEC2LaunchInASecondZoneIsNotKept(t *testing.T) {
	t.Parallel()
	c, s, spec, _ := unseenInstance(t)
	spec.Location = "elsewhere"
	s.create(spec)
	s.catchUp()
	got, err := s.Get(t.Context(), spec.Name)
	check(t, err)
	listed, err := s.List(t.Context())
	check(t, err)
	if len(c.Machines()) != 2 || got.State != provider.Stopped || len(listed) != 1 || listed[0].State != provider.Stopped {
		t.Errorf("with %d machines, got %+v and the list %+v; want one instance that has stopped", len(c.Machines()), got, listed)
	}
	s.remove(spec.Name)
	s.wantNothingLeft()
}

func TestEC2RemakesAGroupForAnotherSubnet(t *testing.T) {
	t.Parallel()
	c, spec := newCloud(t, v1alpha1.ProviderEC2), newSpec(t)
	c.loseReply("AuthorizeSecurityGroupIngress")
	for _, subnet := range []string{"", "subnet-mended"} {
		c.Spec.EC2.SubnetID = subnet
		s := newSubject(t, c.fixture)
		if _, err := s.Create(t.Context(), spec); err == nil {
			t.Fatalf("the create in %q succeeded", subnet)
		}
		s.catchUp()
	}
	// A group for the right subnet is kept from one try to the next.
	s := newSubject(t, c.fixture)
	c.loseReply("AuthorizeSecurityGroupIngress")
	_, _ = s.Create(t.Context(), spec)
	s.catchUp()
	if s.create(spec); c.count() != 2 {
		t.Errorf("%d things exist, want a machine and its group", c.count())
	}
}

func TestEC2KeepsTheAccountOutOfARefusedImage(t *testing.T) {
	t.Parallel()
	c := newCloud(t, v1alpha1.ProviderEC2)
	c.Spec.Image = standin.ForbiddenImage
	_, err := newSubject(t, c.fixture).Create(t.Context(), newSpec(t))
	if wantError(t, "a create", err, provider.ErrCredentials); err != nil && strings.Contains(err.Error(), "arn:") {
		t.Errorf("the account is in %q", err)
	}
}

// This compares only actions. Nothing here can evaluate the policy's resources and conditions.
func TestEC2PolicyHasTheActionsInUse(t *testing.T) {
	t.Parallel()
	// EC2 asks for these two on behalf of a create.
	used := map[string]bool{"ec2:CreateTags": true, "ssm:GetParameters": true}
	c, spec := newCloud(t, v1alpha1.ProviderEC2), newSpec(t)
	c.Spec.EC2.SubnetID = "subnet-a"
	c.Set(func(s *standin.Settings) {
		s.Fault = func(operation string) standin.Fault {
			used["ec2:"+operation] = true
			return standin.Served
		}
	})
	s := newSubject(t, c.fixture)
	s.run(spec)
	s.remove(spec.Name)
	s.wantNothingLeft()

	page := read(t, filepath.Join(controlplane.Root(), "docs", "reference", "providers.md"))
	var policy struct{ Statement []struct{ Action []string } }
	check(t, json.Unmarshal([]byte(regexp.MustCompile("(?s)```json(.*?)```").FindStringSubmatch(page)[1]), &policy))
	var allowed []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
	}
	slices.Sort(allowed)
	if diff := cmp.Diff(slices.Sorted(maps.Keys(used)), slices.Compact(allowed)); diff != "" {
		t.Errorf("actions (-used +allowed):\n%s", diff)
	}
}
