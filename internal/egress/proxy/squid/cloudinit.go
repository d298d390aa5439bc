package squid

import (
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

const unitName = "usher-proxy.service"

// unit also has the kernel keep Squid from the metadata service, should its own rule ever fail.
const unit = `[Unit]
Description=Usher's egress proxy
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=%s
User=proxy
AmbientCapabilities=CAP_NET_BIND_SERVICE
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
IPAddressDeny=169.254.169.254 fd00:ec2::254
LimitNOFILE=16384
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`

type cloudConfig struct {
	BootCommands  [][]string `json:"bootcmd"`
	Files         []file     `json:"write_files"`
	PackageUpdate bool       `json:"package_update"`
	Packages      []string   `json:"packages"`
	RunCommands   [][]string `json:"runcmd"`
	SSHPasswords  bool       `json:"ssh_pwauth"`
}

type file struct {
	Path        string `json:"path"`
	Permissions string `json:"permissions"`
	Content     string `json:"content"`
}

// UserData returns the cloud-init that turns a Debian or Ubuntu server into the proxy. No value of
// the spec reaches a command.
func UserData(spec provider.Spec) (string, error) {
	files, err := Files(spec)
	if err != nil {
		return "", err
	}
	document, err := yaml.Marshal(cloudConfig{
		// The package would start Squid with its default configuration, so its unit is masked first.
		BootCommands: [][]string{{"ln", "-sf", "/dev/null", "/etc/systemd/system/squid.service"}},
		Files: []file{
			{Dir + "/" + ConfigFile, "0644", files[ConfigFile]},
			{Dir + "/" + PasswordFile, "0644", files[PasswordFile]},
			{"/etc/systemd/system/" + unitName, "0644", fmt.Sprintf(unit, strings.Join(Command(), " "))},
		},
		PackageUpdate: true,
		Packages:      []string{"squid"},
		RunCommands:   [][]string{{"systemctl", "daemon-reload"}, {"systemctl", "enable", "--now", "--no-block", unitName}},
	})
	if err != nil {
		return "", fmt.Errorf("rendering the user data: %w", err)
	}
	return "#cloud-config\n" + string(document), nil
}
