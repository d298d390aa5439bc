package environment

import (
	"net/url"
	"regexp"
)

// Username is that of every login that Usher generates.
const Username = "usher"

// generatedPassword is what rand.Text gives.
var generatedPassword = regexp.MustCompile(`^[A-Z2-7]{26,64}$`)

// IsGenerated reports whether Usher could have generated a login.
func IsGenerated(username, password string) bool {
	return username == Username && generatedPassword.MatchString(password)
}

// GeneratedLogin reads back what Data wrote. Both results are empty unless the URL has a login that IsGenerated.
func GeneratedLogin(data map[string][]byte) (password, address string) {
	if u, err := url.Parse(string(data["HTTP_PROXY"])); err == nil {
		if password, _ := u.User.Password(); IsGenerated(u.User.Username(), password) {
			return password, u.Host
		}
	}
	return "", ""
}
