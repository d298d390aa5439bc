package upgrade

import (
	"bytes"
	"encoding/json"
)

// The variables stand, in a fixture, for what differs in each run.
const (
	webhookAddress   = "${WEBHOOK_ADDRESS}"
	proxyIP          = "${PROXY_IP}"
	memberKubeconfig = "${MEMBER_KUBECONFIG}"
)

// variables maps each variable to its value in this run.
type variables map[string]string

// abstract replaces each value in a JSON text with its variable.
func (v variables) abstract(text []byte) []byte {
	for variable, value := range v {
		text = bytes.ReplaceAll(text, escape(value), []byte(variable))
	}
	return text
}

// fill replaces each variable in a JSON text with its value.
func (v variables) fill(text []byte) []byte {
	for variable, value := range v {
		text = bytes.ReplaceAll(text, []byte(variable), escape(value))
	}
	return text
}

func escape(value string) []byte {
	quoted, _ := json.Marshal(value) // Any string can be encoded.
	return quoted[1 : len(quoted)-1]
}
