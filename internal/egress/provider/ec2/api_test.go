package ec2

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"testing"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/middleware"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
)

// stalledWriter holds up the goroutine that has written the whole request, as a busy machine can.
type stalledWriter struct {
	net.Conn
	until <-chan struct{}
}

func (c stalledWriter) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if n > 0 && p[n-1] != '\n' {
		<-c.until
	}
	return n, err
}

func TestAReplyMayOvertakeTheEndOfItsRequest(t *testing.T) {
	answered, written := make(chan struct{}), make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_ = http.NewResponseController(w).Flush()
		if err := <-written; err == nil {
			_, _ = io.WriteString(w, "<Response><nextToken>more</nextToken></Response>")
		} else {
			t.Errorf("the client failed to write a request that has arrived whole: %v", err)
		}
	}))
	defer server.Close()
	api, err := connect(t.Context(), provider.Account{
		Spec:   v1alpha1.ProxyProviderSpec{Endpoint: server.URL, CredentialsSecretRef: &v1alpha1.SecretReference{}},
		Secret: map[string][]byte{accessKey: []byte("id"), secretKey: []byte("secret")},
	}, "eu-central-1")
	if err != nil {
		t.Fatal(err)
	}

	stall := func(transport *http.Transport) {
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return stalledWriter{conn, answered}, err
		}
	}
	resume := middleware.DeserializeMiddlewareFunc("resume", func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
		defer close(answered)
		return next.HandleDeserialize(ctx, in)
	})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) { written <- info.Err }})
	reply, err := api.describeInstances(ctx, &sdk.DescribeInstancesInput{}, func(o *sdk.Options) {
		o.HTTPClient = plainBodies{o.HTTPClient.(plainBodies).HTTPClient.(*awshttp.BuildableClient).WithTransportOptions(stall)}
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error { return stack.Deserialize.Add(resume, middleware.After) })
	})
	if err != nil || reply.NextToken == nil {
		t.Errorf("got %+v and %v, want the whole reply", reply, err)
	}
}
