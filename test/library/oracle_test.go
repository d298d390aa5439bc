package library

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/pod-security-admission/api"
	upstream "k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/nativetest"
)

const generatedPods = 3000

var levels = []api.Level{api.LevelBaseline, api.LevelRestricted}

func profileName(level api.Level) string { return "pod-security-" + string(level) }

// upstreamChecks has the latest version of each check of a level, by its ID.
func upstreamChecks(level api.Level) map[string]upstream.CheckPodFn {
	checks := map[string]upstream.CheckPodFn{}
	var overridden []upstream.CheckID
	for _, check := range upstream.DefaultChecks() {
		if check.Level == api.LevelBaseline || level == api.LevelRestricted {
			latest := check.Versions[len(check.Versions)-1]
			checks[string(check.ID)] = latest.CheckPod
			overridden = append(overridden, latest.OverrideCheckIDs...)
		}
	}
	for _, id := range overridden {
		delete(checks, string(id))
	}
	return checks
}

// upstreamPods reads the pods of upstream's own tests for the latest version of its checks.
func upstreamPods(t *testing.T) (pods []*corev1.Pod) {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/pod-security-admission").Output()
	if err != nil {
		t.Fatalf("finding the module: %v", err)
	}
	latest := api.MajorMinorVersion(1, 0)
	for _, check := range upstream.DefaultChecks() {
		if version := check.Versions[len(check.Versions)-1].MinimumVersion; latest.Older(version) {
			latest = version
		}
	}
	pattern := filepath.Join(strings.TrimSpace(string(dir)), "test", "testdata", "*", latest.String(), "*", "*.yaml")
	files, err := filepath.Glob(pattern)
	if len(files) == 0 {
		t.Fatalf("no pods match %s: %v", pattern, err)
	}
	for _, file := range files {
		pods = append(pods, readYAML[corev1.Pod](t, file))
	}
	return pods
}

// judge has the messages of each rule that a pod breaks. It calls the policy alone, so that pods
// which an API server would find invalid are judged too.
func judge(t *testing.T, p *policy.Policy, pod *corev1.Pod) map[string]string {
	t.Helper()
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		t.Fatal(err)
	}
	request := policy.Request{Object: object, AdmissionRequest: admissionv1.AdmissionRequest{
		Operation: admissionv1.Create,
		Kind:      metav1.GroupVersionKind{Version: "v1", Kind: "Pod"},
		Resource:  metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
	}}
	messages := map[string]string{}
	for _, finding := range p.Validate(t.Context(), policy.NewInput(request, nil, nil)).Findings {
		// The second is what is left when a messageExpression fails.
		if finding.Err != nil || strings.HasPrefix(finding.Message, "failed expression") {
			t.Fatalf("rule %s: %v %s\n%s", finding.Rule, finding.Err, finding.Message, describe(pod))
		}
		messages[finding.Rule] = strings.TrimPrefix(messages[finding.Rule]+nativetest.Separator+finding.Message, nativetest.Separator)
	}
	return messages
}

func describe(pod *corev1.Pod) string {
	text, err := yaml.Marshal(pod)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func TestProfilesAgreeWithUpstream(t *testing.T) {
	t.Parallel()
	sources := map[string][]*corev1.Pod{"upstream's pods": upstreamPods(t), "generated pods": generatePods(generatedPods)}
	for _, level := range levels {
		p, checks := policy.Compile(readPolicy(t, profileName(level))), upstreamChecks(level)
		if diff := cmp.Diff(slices.Sorted(maps.Keys(checks)), slices.Sorted(slices.Values(p.Rules()))); diff != "" {
			t.Fatalf("rules of %s (-upstream +ours):\n%s", level, diff)
		}
		for source, pods := range sources {
			t.Run(fmt.Sprintf("%s on %s", level, source), func(t *testing.T) {
				broken := map[string]int{}
				for _, pod := range pods {
					messages := judge(t, p, pod)
					for rule, check := range checks {
						want := check(&pod.ObjectMeta, &pod.Spec)
						if problem := disagreement(want, messages[rule]); problem != "" {
							t.Fatalf("rule %s %s\nupstream: %s\nours: %s\n%s", rule, problem, want.ForbiddenDetail, messages[rule], describe(pod))
						}
						if !want.Allowed {
							broken[rule]++
						}
					}
				}
				for rule := range checks {
					if broken[rule] == 0 || broken[rule] == len(pods) {
						t.Errorf("%d of %d pods break %s; want some that do and some that do not", broken[rule], len(pods), rule)
					}
				}
				t.Logf("of %d pods, these many break each rule: %v", len(pods), broken)
			})
		}
	}
}

// generatedName matches the names of generated containers and volumes.
var generatedName = regexp.MustCompile(`\b(main|init|debug|volume)-\d\b`)

// disagreement compares a rule's message, which is empty if it passed, with upstream's result.
func disagreement(want upstream.CheckResult, message string) string {
	if want.Allowed != (message == "") {
		return "gives another verdict"
	}
	// Ours may name more: upstream leaves out what is unset while something is set wrongly.
	for _, name := range generatedName.FindAllString(want.ForbiddenDetail, -1) {
		if !strings.Contains(message, name) {
			return "does not name " + name
		}
	}
	return ""
}
