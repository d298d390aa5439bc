package main

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// configured is a repository in which the policy denies apps/big.yaml.
func configured(config string, more files) files {
	all := files{
		".git/HEAD": "", configName: config, "policies/p.yaml": replicasPolicy, "lax/ns.yaml": object("v1", "Namespace", "name: default", ""),
		"apps/big.yaml": deployment("big", 4), "apps/small.yaml": deployment("small", 1),
	}
	maps.Copy(all, more)
	return all
}

const (
	plainConfig = "policies:\n- policies\npaths:\n- apps\nnamespace: shop\n"
	bigInShop   = "apps/big.yaml:5:3: denied: Deployment shop/big"
)

func TestConfigHoldsTheFlags(t *testing.T) {
	usher(t, configured(plainConfig, nil), "check").expect(t, 1, bigInShop, "note: .usher.yaml sets policies: policies; paths: apps; namespace: shop\n")
	usher(t, configured(plainConfig+"exclude: [big.yaml]", nil), "check").expect(t, 0, "1 admitted")
	usher(t, configured(plainConfig+"exempt-namespaces: [a, shop]", nil), "check").expect(t, 0, "2 admitted")
	usher(t, configured(plainConfig+"proxies: no\nreservation-max-pods: 1000000\nreservation-max-wait: 1h", nil), "check").
		expect(t, 1, "proxies: false; reservation-max-pods: 1000000; reservation-max-wait: 1h")
	if skipped := usher(t, configured("output: json", nil), "check .").json(t).Skipped; len(skipped) > 0 {
		t.Errorf("the file is listed as skipped: %v", skipped)
	}
}

func TestCommandLineWinsOverConfig(t *testing.T) {
	all := configured(plainConfig, nil)
	usher(t, all, "check -n web").expect(t, 1, "Deployment web/big", "sets policies: policies; paths: apps\n")
	usher(t, all, "check apps/small.yaml").expect(t, 0, "1 admitted")
	usher(t, all, "check -p lax apps").expect(t, 0, "2 admitted")
	if o := usher(t, all, "check --config= apps"); o.status != 0 || strings.Contains(o.stdout, configName) {
		t.Errorf("the file was used: %+v", o)
	}
}

func TestConfigCannotLiftPoliciesOnTheCommandLine(t *testing.T) {
	for _, config := range []string{
		"exclude: [big.yaml]", "exclude: [p.yaml]", "exempt-namespaces: [default]", "system-namespace: default",
		"proxy-namespace: default", "reservation-namespace: default", "namespace: kube-system", "as: admin",
	} {
		key, _, _ := strings.Cut(config, ":")
		usher(t, configured(config, nil), "check -p policies apps").
			expect(t, 1, "denied: Deployment default/big", ".usher.yaml may not set "+key+" when the command line has --policies")
	}
	usher(t, configured("policies: [lax]\npaths: [lax]", nil), "check -p policies apps").expect(t, 1, "denied: Deployment default/big")
	usher(t, configured("exclude: [big.yaml]", nil), "check --config .usher.yaml -p policies apps").expect(t, 1, "may not set exclude")
	usher(t, configured("paths: [apps/small.yaml]", nil), "check -p policies").expect(t, 2, "may not set paths", "name the files")
	usher(t, configured("paths: [apps/small.yaml]", nil), "check --cluster --kubeconfig missing").expect(t, 2, "may not set paths when the command line has --cluster")
	widget := files{"apps/widget.yaml": object("example.com/v1", "Widget", "name: a", "")}
	usher(t, configured("require-schemas: true", widget), "check -p policies apps").expect(t, 2, "sets require-schemas: true", "1 undecided")
	usher(t, configured("output: github", nil), "check -p policies apps").expect(t, 1, "::error file=apps/big.yaml")
}

func TestConfigPathsAreRelativeToTheFile(t *testing.T) {
	all := configured(plainConfig+"exclude: [apps/old, '*.bak.yaml']", files{
		"apps/old/a.yaml": deployment("old", 9), "apps/a.bak.yaml": deployment("bak", 9), "apps/new/old/a.yaml": deployment("kept", 1),
		"ci/usher.yaml": "policies: ../policies\npaths: ../apps\nexclude: [../apps/old, ../apps/*.bak.yaml]",
	})
	usher(t, all, "check --config ci/usher.yaml").expect(t, 1, "apps/big.yaml:5:3", "2 admitted, 1 denied")
	t.Chdir("apps")
	execute(t, "", "check").expect(t, 1, "big.yaml:5:3: denied", "../.usher.yaml sets policies: ../policies; paths: .;", "2 admitted, 1 denied")
	execute(t, "", "check", "-o", "github").expect(t, 1, "::error file=apps/big.yaml,line=5")

	// A file above the repository is not its own.
	if err := os.Rename("../.git", ".git"); err != nil {
		t.Fatal(err)
	}
	execute(t, "", "check", "big.yaml").expect(t, 0)
}

func TestConfigReadsAsPeopleSaveIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainConfig)
	if err != nil {
		t.Fatal(err)
	}
	want := usher(t, configured(plainConfig, nil), "check")
	for name, config := range map[string]string{
		"CRLF and a mark": "\uFEFF" + strings.ReplaceAll(plainConfig, "\n", "\r\n"),
		"UTF-16":          utf16,
		"markers":         "# Usher\n---\n" + plainConfig + "---\n# The end\n",
		"single values":   "policies: ./policies/\npaths: 'apps' # all\nnamespace: \"shop\"",
		"empty keys":      plainConfig + "exclude:\n# - old\nas: ''\nas-group: []\n",
		"JSON":            "{\n\t\"policies\": [\"policies\"],\n\t\"paths\": [\"apps\"], \"namespace\": \"shop\"}",
	} {
		if diff := cmp.Diff(want, usher(t, configured(config, nil), "check"), cmp.AllowUnexported(outcome{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	usher(t, configured("# Nothing yet\n", nil), "check apps").expect(t, 0)
}

func TestConfigErrors(t *testing.T) {
	for config, want := range map[string]string{
		"paths: [apps]\npolices: [policies]":  `.usher.yaml:2:1: unknown key "polices"; did you mean "policies"?`,
		"exemptNamespaces: [a]":               `did you mean "exempt-namespaces"?`,
		"--output: json":                      `did you mean "output"?`,
		"check: {output: json}":               `unknown key "check"; the keys are`,
		"kubeconfig: admin.conf":              `.usher.yaml:1:1: a pull request could change "kubeconfig" here; give --kubeconfig on the command line`,
		"pull: true":                          "give --pull on the command line",
		"cache-dir: charts":                   "give --cache-dir on the command line",
		"context: prod":                       "give --context on the command line",
		"cluster: true":                       "give --cluster on the command line",
		"report: json=apps/big.yaml":          "give --report on the command line",
		"namespace: [a, b]":                   "namespace takes one value",
		"namespace: Shop":                     "(.usher.yaml sets namespace: Shop)",
		"namespace: no":                       "YAML reads this as false; put it in quotes",
		"policies: [{path: a}]":               "policies takes plain values",
		"\nproxies: maybe":                    `.usher.yaml:2:1: invalid argument "maybe"`,
		"output: json\noutput: text":          `.usher.yaml:2:1: duplicate key "output"`,
		"output: json\n---\nas: me":           ".usher.yaml:3:1: the file has more than one document",
		"--policies policies":                 ".usher.yaml:1:1: the file must map flags to values",
		"exclude:\n- **/old":                  ".usher.yaml:2",
		strings.Repeat("#", maxConfigBytes+1): "at most 64 KiB",
	} {
		usher(t, configured(config, nil), "check apps").expect(t, 2, want)
	}
	usher(t, configured("", nil), "check --config gone.yaml apps").expect(t, 2, "gone.yaml: no such file")
}

func TestFlagsThatTakePathsAreMarked(t *testing.T) {
	describesPath := regexp.MustCompile("^`?(file|folder|path|directory)")
	newCheckCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if describesPath.MatchString(flag.Usage) && !takesPath(flag) && !slices.Contains(commandLineOnly, flag.Name) {
			t.Errorf("mark --%s with MarkFlagFilename or MarkFlagDirname, so that it is relative to %s", flag.Name, configName)
		}
	})
}
