package telemetry

import (
	"fmt"
	"net/url"
	"os"
	"strings"
)

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpVariable reads a setting of the exporter. The variable for traces wins over the general one.
func otlpVariable(setting string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_TRACES_" + setting
	if getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, getenv(name)
}

// chosenProtocol reads the variables that the SDK leaves to its user. It returns "" if tracing is off.
func chosenProtocol() (string, error) {
	exporter := strings.ToLower(getenv("OTEL_TRACES_EXPORTER"))
	name, endpoint := otlpVariable("ENDPOINT")
	switch {
	case strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", exporter)
	case endpoint != "" && !isHTTPURL(endpoint):
		// The SDK would send to some other address. The value is not quoted, since it may hold a password.
		return "", fmt.Errorf("%s must look like http://collector:4318 or https://collector:4317, with credentials in OTEL_EXPORTER_OTLP_HEADERS", name)
	}
	switch name, protocol := otlpVariable("PROTOCOL"); strings.ToLower(protocol) {
	case "", protocolHTTP:
		return protocolHTTP, nil
	case protocolGRPC:
		return protocolGRPC, nil
	default:
		return "", fmt.Errorf("%s is %q; use %s or %s", name, protocol, protocolHTTP, protocolGRPC)
	}
}

func isHTTPURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != "" && parsed.User == nil
}

// headerValues lists each word of the values of the exporter's headers, such as the token after Bearer.
func headerValues() (values []string) {
	_, headers := otlpVariable("HEADERS")
	for header := range strings.SplitSeq(headers, ",") {
		_, value, _ := strings.Cut(header, "=")
		if decoded, err := url.PathUnescape(value); err == nil {
			value = decoded
		}
		values = append(values, strings.Fields(value)...)
	}
	return values
}
