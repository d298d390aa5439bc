package ec2

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

const requestTimeout = 30 * time.Second

// The keys of the provider's Secret.
const (
	accessKey    = "AWS_ACCESS_KEY_ID"
	secretKey    = "AWS_SECRET_ACCESS_KEY"
	sessionToken = "AWS_SESSION_TOKEN"
)

type operation[In, Out any] func(context.Context, *In, ...func(*sdk.Options)) (*Out, error)

// api holds the operations in use, and not the client. Once that is reachable from an interface,
// as it would be through a field or a paginator, the linker keeps all 700 of them.
type api struct {
	runInstances       operation[sdk.RunInstancesInput, sdk.RunInstancesOutput]
	describeInstances  operation[sdk.DescribeInstancesInput, sdk.DescribeInstancesOutput]
	terminateInstances operation[sdk.TerminateInstancesInput, sdk.TerminateInstancesOutput]
	createGroup        operation[sdk.CreateSecurityGroupInput, sdk.CreateSecurityGroupOutput]
	authorizeIngress   operation[sdk.AuthorizeSecurityGroupIngressInput, sdk.AuthorizeSecurityGroupIngressOutput]
	describeGroups     operation[sdk.DescribeSecurityGroupsInput, sdk.DescribeSecurityGroupsOutput]
	deleteGroup        operation[sdk.DeleteSecurityGroupInput, sdk.DeleteSecurityGroupOutput]
	describeSubnets    operation[sdk.DescribeSubnetsInput, sdk.DescribeSubnetsOutput]
}

func connect(ctx context.Context, account provider.Account, region string) (api, error) {
	c, err := loadConfig(ctx, account, region)
	if err != nil {
		return api{}, err
	}
	if c.Region == "" {
		return api{}, fmt.Errorf("%w: no region is known; set spec.ec2.region", provider.ErrBadSpec)
	}
	client := sdk.NewFromConfig(c, func(o *sdk.Options) {
		// The SDK's own retries would hold a worker, and spend more of a limit that is used up.
		o.Retryer, o.Logger = aws.NopRetryer{}, logging.Nop{}
		o.HTTPClient = plainBodies{o.HTTPClient}
		if account.Spec.Endpoint != "" {
			o.BaseEndpoint = &account.Spec.Endpoint
		}
	})
	return api{
		client.RunInstances, client.DescribeInstances, client.TerminateInstances,
		client.CreateSecurityGroup, client.AuthorizeSecurityGroupIngress, client.DescribeSecurityGroups, client.DeleteSecurityGroup,
		client.DescribeSubnets,
	}, nil
}

// plainBodies hides the WriteTo of a request's body. The SDK closes the body when the reply's header arrives, and
// WriteTo then fails. If net/http has yet to check that nothing is left to send, it drops the connection in mid-reply.
type plainBodies struct{ sdk.HTTPClient }

func (c plainBodies) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}

// loadConfig never falls back from a Secret to the chain, which may be another account.
func loadConfig(ctx context.Context, account provider.Account, region string) (aws.Config, error) {
	httpClient := awshttp.NewBuildableClient().WithTimeout(requestTimeout)
	if account.Spec.CredentialsSecretRef != nil {
		id, secret := account.Key(accessKey), account.Key(secretKey)
		if id == "" || secret == "" {
			return aws.Config{}, fmt.Errorf("%w: the Secret lacks a key; give it both %s and %s", provider.ErrCredentials, accessKey, secretKey)
		}
		static := credentials.NewStaticCredentialsProvider(id, secret, account.Key(sessionToken))
		return aws.Config{Region: region, Credentials: static, HTTPClient: httpClient}, nil
	}
	c, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithHTTPClient(httpClient))
	if err != nil {
		return c, fmt.Errorf("%w: loading the AWS SDK's configuration: %w", provider.ErrCredentials, err)
	}
	chain := c.Credentials
	c.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		found, err := chain.Retrieve(ctx)
		if err != nil {
			return found, chainError{err}
		}
		return found, nil
	})
	return c, nil
}

// chainError says that the SDK's chain gave no credentials.
type chainError struct{ cause error }

func (e chainError) Error() string {
	const advice = "the AWS SDK's chain gave none, so give Usher a role or set credentialsSecretRef: "
	// This kind of error quotes the output of the process.
	if _, quotes := errors.AsType[*processcreds.ProviderError](e.cause); quotes {
		return advice + "its credential_process failed"
	}
	if refusal, ok := errors.AsType[smithy.APIError](e.cause); ok {
		return advice + refusal.ErrorCode()
	}
	return advice + e.cause.Error()
}

var errorCodes = map[error][]string{
	provider.ErrThrottled: {"RequestLimitExceeded", "Throttling"},
	provider.ErrCredentials: {
		"AuthFailure", "UnauthorizedOperation", "InvalidClientTokenId", "SignatureDoesNotMatch", "RequestExpired", "OptInRequired", "Blocked",
		"SsmAccessDenied",
	},
	provider.ErrQuota: {
		"VcpuLimitExceeded", "InstanceLimitExceeded", "InsufficientInstanceCapacity", "InsufficientFreeAddressesInSubnet",
		"SecurityGroupLimitExceeded", "VolumeLimitExceeded", "NetworkInterfaceLimitExceeded",
	},
	provider.ErrBadSpec: {
		"InvalidParameter", "InvalidParameterValue", "InvalidParameterCombination", "Unsupported", "VPCIdNotSpecified",
		"InvalidAMIID.NotFound", "InvalidAMIID.Malformed", "InvalidAMIID.Unavailable", "InvalidSubnetID.NotFound",
		"RulesPerSecurityGroupLimitExceeded",
	},
}

func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode())
}

func failure(action string, err error) error {
	if chain, ok := errors.AsType[chainError](err); ok {
		return fmt.Errorf("%w: %w", provider.ErrCredentials, chain)
	}
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return fmt.Errorf("%s: %w", action, err)
	}
	// The message of these names the account and its users, which is not a tenant's business.
	if hasCode(err, errorCodes[provider.ErrCredentials]...) {
		return fmt.Errorf("%w: %s: %s", provider.ErrCredentials, action, refusal.ErrorCode())
	}
	text := fmt.Sprintf("%s: %s (%s)", action, refusal.ErrorMessage(), refusal.ErrorCode())
	for kind, codes := range errorCodes {
		if hasCode(err, codes...) {
			return fmt.Errorf("%w: %s", kind, text)
		}
	}
	return errors.New(text)
}
