// Package ec2 runs each proxy as an EC2 instance with Squid, in a security group of its own.
//
// The group is made first and deleted last. EC2 refuses to delete one that is in use, so its
// deletion proves that the instance is gone even when reads lag.
package ec2

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/squid"
)

const (
	// EC2 resolves this to the region's current Debian 12.
	defaultImage = "resolve:ssm:/aws/service/debian/release/bookworm/latest/amd64"
	defaultSize  = "t3.micro"
	portTag      = "usher.dev/port"
	pageSize     = 1000
)

type ec2 struct {
	api
	installation, image, subnet string
}

// Open is the provider's Driver.
func Open(ctx context.Context, account provider.Account) (provider.Provider, error) {
	placement := ptr.Deref(account.Spec.EC2, v1alpha1.EC2Placement{})
	api, err := connect(ctx, account, placement.Region)
	if err != nil {
		return nil, err
	}
	return &ec2{api, account.Installation, cmp.Or(account.Spec.Image, defaultImage), placement.SubnetID}, nil
}

func (*ec2) Timing() provider.Timing {
	return provider.Timing{Lag: 2 * time.Minute, Refresh: 5 * time.Second, PerInstance: 5 * time.Second / pageSize}
}

func (e *ec2) Create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	userData, err := compressedUserData(spec)
	if err != nil {
		return provider.Instance{}, err
	}
	if instance, err := e.Get(ctx, spec.Name); !errors.Is(err, provider.ErrNotFound) {
		return instance, err
	}
	group, err := e.ensureGroup(ctx, spec)
	if err != nil {
		return provider.Instance{}, err
	}
	launched, err := e.runInstances(ctx, e.launchInput(spec, group, userData))
	notListedYet := provider.Instance{Name: spec.Name, ID: "aws:///" + spec.Name, State: provider.Starting}
	switch {
	case hasCode(err, "IdempotentParameterMismatch"):
		// An earlier try, before an upgrade or a change to the provider, launched it. Reads will catch up.
		return notListedYet, nil
	case hasCode(err, "IdempotentInstanceTerminated"):
		notListedYet.State, notListedYet.Detail = provider.Stopped, "it was terminated"
		return notListedYet, nil
	case err != nil:
		return provider.Instance{}, failure("launching the instance", err)
	case len(launched.Instances) == 0:
		return provider.Instance{}, errors.New("launching the instance: the reply names none")
	}
	// The reply need not repeat the tags.
	launched.Instances[0].Tags = e.instanceTags(spec)
	return instanceOf(launched.Instances[0]), nil
}

// launchInput gives the same request for the same spec, as the client token demands.
func (e *ec2) launchInput(spec provider.Spec, group, userData string) *sdk.RunInstancesInput {
	input := &sdk.RunInstancesInput{
		ClientToken:  &spec.Name,
		MinCount:     new(int32(1)),
		MaxCount:     new(int32(1)),
		ImageId:      &e.image,
		InstanceType: types.InstanceType(cmp.Or(spec.Size, defaultSize)),
		UserData:     &userData,
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: new(int32(0)), Groups: []string{group}, SubnetId: optional(e.subnet),
			AssociatePublicIpAddress: new(true), DeleteOnTermination: new(true),
		}},
		MetadataOptions: &types.InstanceMetadataOptionsRequest{HttpTokens: types.HttpTokensStateRequired},
	}
	if spec.Location != "" {
		input.Placement = &types.Placement{AvailabilityZone: &spec.Location}
	}
	for _, kind := range []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface} {
		input.TagSpecifications = append(input.TagSpecifications, types.TagSpecification{ResourceType: kind, Tags: e.instanceTags(spec)})
	}
	return input
}

// compressedUserData lets the longest allow lists fit in EC2's 16 KiB.
func compressedUserData(spec provider.Spec) (string, error) {
	text, err := squid.UserData(spec)
	if err != nil {
		return "", err
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err = io.WriteString(writer, text)
	err = errors.Join(err, writer.Close())
	return base64.StdEncoding.EncodeToString(compressed.Bytes()), err
}

func (e *ec2) Get(ctx context.Context, name string) (provider.Instance, error) {
	found, err := e.instances(ctx, nameFilter(name))
	if err != nil {
		return provider.Instance{}, err
	}
	if len(found) == 0 {
		return provider.Instance{}, fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	return oneForEachName(found)[0], nil
}

func (e *ec2) List(ctx context.Context) ([]provider.Instance, error) {
	found, err := e.instances(ctx)
	return oneForEachName(found), err
}

// oneForEachName reports instances that share a name as one that has stopped, so that all are deleted. A
// client token holds only within a zone, so a create that is repeated in another launches again.
func oneForEachName(found []types.Instance) []provider.Instance {
	byName := map[string]provider.Instance{}
	for i := range found {
		instance := instanceOf(found[i])
		if _, twice := byName[instance.Name]; twice {
			instance.State, instance.Detail = provider.Stopped, "it was launched twice"
		}
		byName[instance.Name] = instance
	}
	return slices.Collect(maps.Values(byName))
}

func (e *ec2) Delete(ctx context.Context, name string) error {
	found, err := e.instances(ctx, nameFilter(name))
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return e.removeGroup(ctx, name)
	}
	var ids []string
	for i := range found {
		if instanceOf(found[i]).State != provider.Deleting {
			ids = append(ids, aws.ToString(found[i].InstanceId))
		}
	}
	if len(ids) == 0 {
		return nil
	}
	_, err = e.terminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: ids})
	if err != nil && !hasCode(err, "InvalidInstanceID.NotFound") {
		return failure("terminating the instance", err)
	}
	return nil
}

// instances leaves out terminated ones, which stay listed for about an hour.
func (e *ec2) instances(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	alive := filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped")
	input := &sdk.DescribeInstancesInput{Filters: append(filters, e.installationFilter(), alive), MaxResults: new(int32(pageSize))}
	var found []types.Instance
	for {
		page, err := e.describeInstances(ctx, input)
		if err != nil {
			return nil, failure("listing instances", err)
		}
		for _, reservation := range page.Reservations {
			found = append(found, reservation.Instances...)
		}
		input.NextToken = page.NextToken
		if aws.ToString(page.NextToken) == "" {
			return found, nil
		}
	}
}

func instanceOf(i types.Instance) provider.Instance {
	ip, _ := netip.ParseAddr(aws.ToString(i.PublicIpAddress))
	port, _ := strconv.ParseUint(tagValue(i.Tags, portTag), 10, 16)
	instance := provider.Instance{
		Name:    tagValue(i.Tags, provider.InstanceLabel),
		ID:      "aws:///" + aws.ToString(i.InstanceId),
		State:   provider.Starting,
		Address: netip.AddrPortFrom(ip, uint16(port)),
		Created: aws.ToTime(i.LaunchTime),
	}
	switch state := ptr.Deref(i.State, types.InstanceState{}).Name; state {
	case types.InstanceStateNameRunning:
		if ip.IsValid() {
			instance.State = provider.Running
		} else {
			instance.Detail = "it has no public address"
		}
	case types.InstanceStateNameShuttingDown:
		instance.State = provider.Deleting
	case types.InstanceStateNameStopping, types.InstanceStateNameStopped, types.InstanceStateNameTerminated:
		instance.State, instance.Detail = provider.Stopped, "it is "+string(state)
	}
	return instance
}

func (e *ec2) tags(name string) []types.Tag {
	return []types.Tag{tag("Name", name), tag(provider.InstallationLabel, e.installation), tag(provider.InstanceLabel, name)}
}

func (e *ec2) instanceTags(spec provider.Spec) []types.Tag {
	return append(e.tags(spec.Name), tag(portTag, strconv.Itoa(int(spec.Port))))
}

func tag(key, value string) types.Tag { return types.Tag{Key: &key, Value: &value} }

func tagValue(tags []types.Tag, key string) string {
	if i := slices.IndexFunc(tags, func(t types.Tag) bool { return aws.ToString(t.Key) == key }); i >= 0 {
		return aws.ToString(tags[i].Value)
	}
	return ""
}

func (e *ec2) installationFilter() types.Filter {
	return filter("tag:"+provider.InstallationLabel, e.installation)
}

func nameFilter(name string) types.Filter { return filter("tag:"+provider.InstanceLabel, name) }

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

func optional(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}
