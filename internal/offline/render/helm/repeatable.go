package helm

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"text/template"
	"time"
)

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// renderTime is the time of every rendering.
var renderTime = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// repeatable replaces the functions of Sprig that depend on chance, the clock, the time zone or the order
// of a map. Their results have the usual form, and differ from call to call, but not from run to run.
func repeatable(sprig template.FuncMap) template.FuncMap {
	g := generator{rand.New(rand.NewPCG(0, 0))}
	all := template.FuncMap{
		"randAlphaNum": func(n int) string { return g.text(n, letters+digits) },
		"randAlpha":    func(n int) string { return g.text(n, letters) },
		"randNumeric":  func(n int) string { return g.text(n, digits) },
		"randAscii":    func(n int) string { return g.text(n, letters+digits) },
		"randBytes":    func(n int) string { return base64.StdEncoding.EncodeToString(g.bytes(n)) },
		"randInt":      func(from, to int) int { return from + g.IntN(to-from) },
		"shuffle":      g.shuffle,
		"uuidv4":       g.uuid,
		"bcrypt":       func(string) string { return g.passwordHash() },
		"htpasswd":     func(user, _ string) string { return user + ":" + g.passwordHash() },
		"encryptAES":   g.encrypt,
		"genPrivateKey": func(string) (string, error) {
			c, err := g.certificate("")
			return c.Key, err
		},
		"keys":   sortedKeys,
		"values": sortedValues,
	}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		all[name], all[name+"WithKey"] = g.certificate, g.certificate
	}
	maps.Copy(all, fixedClock(sprig))
	return all
}

func fixedClock(sprig template.FuncMap) template.FuncMap {
	format, round := sprig["dateInZone"].(func(string, any, string) string), sprig["durationRound"].(func(any) string)
	inZone := func(layout string, date any, zone string) string {
		if zone == "Local" {
			zone = "UTC"
		}
		return format(layout, timeOf(date), zone)
	}
	return template.FuncMap{
		"now":            func() time.Time { return renderTime },
		"ago":            func(date any) string { return renderTime.Sub(timeOf(date)).Round(time.Second).String() },
		"date":           func(layout string, date any) string { return inZone(layout, date, "UTC") },
		"dateInZone":     inZone,
		"date_in_zone":   inZone,
		"htmlDate":       func(date any) string { return inZone(time.DateOnly, date, "UTC") },
		"htmlDateInZone": func(date any, zone string) string { return inZone(time.DateOnly, date, zone) },
		"mustToDate":     time.Parse,
		"toDate": func(layout, text string) time.Time {
			date, _ := time.Parse(layout, text) // Sprig gives the zero time too.
			return date
		},
		"durationRound": func(duration any) string {
			if date, ok := duration.(time.Time); ok {
				duration = int64(renderTime.Sub(date))
			}
			return round(duration)
		},
	}
}

// timeOf reads a date as Sprig does, which takes anything else for now.
func timeOf(date any) time.Time {
	switch date := date.(type) {
	case time.Time:
		return date
	case int64:
		return time.Unix(date, 0)
	case int:
		return time.Unix(int64(date), 0)
	}
	return renderTime
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}

// generator makes stand-ins for random values. They are judged, and never deployed.
type generator struct{ *rand.Rand }

func (g generator) text(length int, alphabet string) string {
	text := make([]byte, max(length, 0))
	for i := range text {
		text[i] = alphabet[g.IntN(len(alphabet))]
	}
	// YAML must not take a short text for a number or a boolean just because of the seed.
	if len(text) > 0 && alphabet != digits {
		text[0] = "abcdghjk"[g.IntN(8)]
	}
	return string(text)
}

func (g generator) bytes(length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	return data
}

func (g generator) shuffle(text string) string {
	runes := []rune(text)
	g.Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
	return string(runes)
}

func (g generator) uuid() string {
	b := g.bytes(16)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (g generator) passwordHash() string { return "$2a$10$" + g.text(53, letters+digits) }

// encrypt gives what Sprig's decryptAES reads.
func (g generator) encrypt(password, text string) (string, error) {
	key := make([]byte, 32)
	copy(key, password)
	block, err := aes.NewCipher(key)
	if err != nil || text == "" {
		return "", err
	}
	padding := aes.BlockSize - len(text)%aes.BlockSize
	data := slices.Concat(g.bytes(aes.BlockSize), []byte(text), bytes.Repeat([]byte{byte(padding)}, padding))
	cipher.NewCBCEncrypter(block, data[:aes.BlockSize]).CryptBlocks(data[aes.BlockSize:], data[aes.BlockSize:])
	return base64.StdEncoding.EncodeToString(data), nil
}

type certificate struct{ Cert, Key string }

// certificate returns a self-signed one, because the API server parses some CA bundles. Ed25519 signs
// without randomness, and takes microseconds where Sprig's RSA keys take up to seconds.
func (g generator) certificate(commonName string, _ ...any) (certificate, error) {
	key := ed25519.NewKeyFromSeed(g.bytes(ed25519.SeedSize))
	fields := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: commonName},
		NotBefore: renderTime, NotAfter: renderTime.AddDate(100, 0, 0), IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(nil, fields, fields, key.Public(), key)
	if err != nil {
		return certificate{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	encode := func(kind string, data []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
	}
	return certificate{encode("CERTIFICATE", signed), encode("PRIVATE KEY", private)}, err
}
