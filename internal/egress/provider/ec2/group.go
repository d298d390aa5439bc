package ec2

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

const (
	// createdTag gives the sweep an age, which EC2 does not keep for a group.
	createdTag = "usher.dev/created"
	// subnetTag names the subnet in whose VPC a group was made. It is of no use in another.
	subnetTag = "usher.dev/subnet"
)

// ensureGroup returns the ID of a group that admits exactly the spec's sources.
func (e *ec2) ensureGroup(ctx context.Context, spec provider.Spec) (string, error) {
	sources, err := spec.Ingress()
	if err != nil {
		return "", err
	}
	wanted := []types.IpPermission{ingress(spec.Port, sources)}
	groups, err := e.groups(ctx, nameFilter(spec.Name))
	if err != nil {
		return "", err
	}
	var id *string
	switch {
	case len(groups) == 0:
		id, err = e.newGroup(ctx, spec.Name)
		if err != nil {
			return "", err
		}
	case tagValue(groups[0].Tags, subnetTag) != e.subnet:
		return "", e.discardGroup(ctx, spec.Name, "is for another subnet")
	case len(groups[0].IpPermissions) == 0:
		id = groups[0].GroupId
	case slices.Equal(rules(groups[0].IpPermissions), rules(wanted)):
		return aws.ToString(groups[0].GroupId), nil
	default:
		return "", e.discardGroup(ctx, spec.Name, "admits other sources")
	}
	_, err = e.authorizeIngress(ctx, &sdk.AuthorizeSecurityGroupIngressInput{GroupId: id, IpPermissions: wanted})
	if err != nil && !hasCode(err, "InvalidPermission.Duplicate") {
		return "", failure("opening the security group", err)
	}
	return aws.ToString(id), nil
}

// discardGroup removes a group that does not fit, and returns an error so that the create is retried.
func (e *ec2) discardGroup(ctx context.Context, name, reason string) error {
	return errors.Join(fmt.Errorf("the security group of an earlier try %s, and is made again", reason), e.removeGroup(ctx, name))
}

func (e *ec2) newGroup(ctx context.Context, name string) (*string, error) {
	input := &sdk.CreateSecurityGroupInput{
		GroupName:   &name,
		Description: new("The clients of an Usher proxy"),
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeSecurityGroup,
			Tags:         append(e.tags(name), tag(createdTag, time.Now().UTC().Format(time.RFC3339))),
		}},
	}
	if e.subnet != "" {
		found, err := e.describeSubnets(ctx, &sdk.DescribeSubnetsInput{SubnetIds: []string{e.subnet}})
		if err != nil {
			return nil, failure("reading the subnet", err)
		}
		if len(found.Subnets) == 0 {
			return nil, fmt.Errorf("%w: the subnet %s does not exist", provider.ErrBadSpec, e.subnet)
		}
		input.VpcId = found.Subnets[0].VpcId
		input.TagSpecifications[0].Tags = append(input.TagSpecifications[0].Tags, tag(subnetTag, e.subnet))
	}
	// A duplicate is an earlier try's group that reads do not show yet, so the next try finds it.
	created, err := e.createGroup(ctx, input)
	if err != nil {
		return nil, failure("creating the security group", err)
	}
	return created.GroupId, nil
}

func ingress(port uint16, sources []netip.Prefix) types.IpPermission {
	permission := types.IpPermission{IpProtocol: new("tcp"), FromPort: new(int32(port)), ToPort: new(int32(port))}
	for _, source := range sources {
		if source.Addr().Is4() {
			permission.IpRanges = append(permission.IpRanges, types.IpRange{CidrIp: new(source.String())})
		} else {
			permission.Ipv6Ranges = append(permission.Ipv6Ranges, types.Ipv6Range{CidrIpv6: new(source.String())})
		}
	}
	return permission
}

// rules gives permissions a form that can be compared.
func rules(permissions []types.IpPermission) []string {
	var lines []string
	for _, p := range permissions {
		ports := fmt.Sprintf("%s %d-%d ", aws.ToString(p.IpProtocol), aws.ToInt32(p.FromPort), aws.ToInt32(p.ToPort))
		for _, r := range p.IpRanges {
			lines = append(lines, ports+aws.ToString(r.CidrIp))
		}
		for _, r := range p.Ipv6Ranges {
			lines = append(lines, ports+aws.ToString(r.CidrIpv6))
		}
	}
	slices.Sort(lines)
	return lines
}

// removeGroup is the last step of Delete. It returns ErrNotFound once the group is gone.
func (e *ec2) removeGroup(ctx context.Context, name string) error {
	groups, err := e.groups(ctx, nameFilter(name))
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		return fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	_, err = e.deleteGroup(ctx, &sdk.DeleteSecurityGroupInput{GroupId: groups[0].GroupId})
	if err != nil && !hasCode(err, "DependencyViolation", "InvalidGroup.NotFound") {
		return failure("deleting the security group", err)
	}
	return nil
}

func (e *ec2) Parts(ctx context.Context) ([]provider.Part, error) {
	groups, err := e.groups(ctx)
	var parts []provider.Part
	for _, group := range groups {
		// A group of unknown age is not known to be old enough to sweep.
		if created, err := time.Parse(time.RFC3339, tagValue(group.Tags, createdTag)); err == nil {
			parts = append(parts, provider.Part{Name: tagValue(group.Tags, provider.InstanceLabel), Created: created})
		}
	}
	return parts, err
}

func (e *ec2) groups(ctx context.Context, filters ...types.Filter) ([]types.SecurityGroup, error) {
	input := &sdk.DescribeSecurityGroupsInput{Filters: append(filters, e.installationFilter()), MaxResults: new(int32(pageSize))}
	var found []types.SecurityGroup
	for {
		page, err := e.describeGroups(ctx, input)
		if err != nil {
			return nil, failure("listing security groups", err)
		}
		found = append(found, page.SecurityGroups...)
		input.NextToken = page.NextToken
		if aws.ToString(page.NextToken) == "" {
			return found, nil
		}
	}
}
