package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/manifesttest"
)

// enterChange makes a repository the working directory. It has base on the branch main, and edits in its work tree.
// An edit with no content removes a file or a folder.
func enterChange(t *testing.T, base, edits files) {
	t.Helper()
	t.Chdir(t.TempDir())
	manifesttest.Files(base).Commit(t, ".")
	manifesttest.Files(edits).Write(t, ".")
}

// changeCase is a run of usher check --base.
type changeCase struct {
	base, edits files
	// args default to apps, with p.yaml as --policies if there is one.
	args   string
	status int
	// want has "target name change: verdict" for each result but those that are unchanged and admitted.
	want        []string
	old         int
	says, lacks string
}

func (c changeCase) run(t *testing.T) (document report.JSON) {
	t.Helper()
	enterChange(t, c.base, c.edits)
	if c.args == "" {
		c.args = "apps"
		if c.base["p.yaml"]+c.edits["p.yaml"] != "" {
			c.args = "-p p.yaml apps"
		}
	}
	saved := filepath.Join(t.TempDir(), "report.json")
	text := execute(t, "", append(strings.Fields("check --base main "+c.args), "--report", "json="+saved)...)
	text.expect(t, c.status, c.says)
	if c.lacks != "" && strings.Contains(text.stdout, c.lacks) {
		t.Errorf("did not want %q in:\n%s", c.lacks, text.stdout)
	}
	data, err := os.ReadFile(saved)
	if err != nil || json.Unmarshal(data, &document) != nil {
		t.Fatalf("no report: %v\n%s", err, text.stderr)
	}
	var got []string
	for _, result := range document.Results {
		verdict := "denied"
		if result.Allowed {
			verdict = "ok"
		} else if len(result.Undecided) > 0 {
			verdict = "undecided"
		}
		if result.Change != report.Unchanged || !result.Allowed {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s: %s", strings.TrimPrefix(result.Target, "apps/"), result.Name, result.Change, verdict)), " "))
		}
	}
	if diff := cmp.Diff(c.want, got); diff != "" || document.Base.OldFindings != c.old {
		t.Errorf("%d old findings, want %d (-want +got):\n%s\n%s", document.Base.OldFindings, c.old, diff, text.stdout)
	}
	return document
}

func runChangeCases(t *testing.T, cases map[string]changeCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { c.run(t) })
	}
}

func app(objects string) files { return files{"apps/a.yaml": objects} }

func withNextImage(objects string) string {
	return strings.Replace(objects, "image: app", "image: next", 1)
}

func onOperations(operations, policy string) string {
	return strings.Replace(policy, `operations: ["*"]`, "operations: ["+operations+"]", 1)
}

func annotated(objects, annotation string) string {
	return strings.Replace(objects, "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
}

func TestOnlyNewFindingsFail(t *testing.T) {
	most := onOperations("CREATE, UPDATE", atMost(3))
	good, bad := app(workload("web", 1)).and("p.yaml", most), app(workload("web", 4)).and("p.yaml", most)
	unknown := app(workload("web", 1)).and("p.yaml", inTier(most))
	misspelt := strings.Replace(workload("web", 1), "replicas", "replica", 1)
	nativeMost := strings.Replace(native("Validating", "deployments", "validations: [{expression: object.spec.replicas <= 3}]", "validationActions: [Deny]"), "[CREATE]", "[CREATE, UPDATE]", 1)
	remote := files{"apps/o/kustomization.yaml": "resources: [../../shared, 'https://example.com/a.yaml']", "shared/kustomization.yaml": "resources: [a.yaml]", "shared/a.yaml": workload("web", 1)}
	runChangeCases(t, map[string]changeCase{
		"an old one":          {base: bad, old: 1, says: "0 added, 0 changed, 0 removed, 1 unchanged; 1 old finding not shown", lacks: "denied:"},
		"whose lines move":    {base: bad, edits: app("# A comment.\n" + workload("api", 1) + workload("web", 4)), want: []string{"api added: ok"}, old: 1},
		"or whose file does":  {base: bad, edits: files{"apps/a.yaml": "", "apps/b/c.yaml": workload("web", 4)}, old: 1},
		"or its target":       {base: bad, edits: overlays(map[string]string{"apps/o": workload("web", 4)}).and("apps/a.yaml", ""), old: 1},
		"a new object":        {base: bad, edits: files{"apps/b.yaml": workload("api", 4)}, status: 1, want: []string{"api added: denied"}, old: 1},
		"a new violation":     {base: good, edits: app(workload("web", 4)), status: 1, want: []string{"web changed: denied"}},
		"an old one, worse":   {base: bad, edits: app(workload("web", 5)), status: 1, want: []string{"web changed: denied"}},
		"left alone":          {base: bad, edits: app(withNextImage(workload("web", 4))), want: []string{"web changed: ok"}, old: 1, says: "already broken"},
		"mended":              {base: bad, edits: app(workload("web", 3)), want: []string{"web changed: ok"}},
		"a path that is new":  {base: files{"p.yaml": most}, edits: app(workload("web", 4)), status: 1, want: []string{"web added: denied"}},
		"a path that is not":  {base: good, args: "apps other", status: 2, want: []string{"added: undecided"}, says: "no such file"},
		"an old undecided":    {base: unknown, old: 1},
		"hides no change":     {base: unknown, edits: app(workload("web", 9)), status: 2, want: []string{"web changed: undecided"}},
		"nor a policy's":      {base: unknown, edits: files{"p.yaml": inTier(atMost(0))}, status: 2, want: []string{"web unchanged: undecided"}},
		"an old mistake":      {base: app(misspelt), old: 1},
		"refuses each update": {base: app(misspelt), edits: app(withNextImage(misspelt)), status: 1, want: []string{"web changed: denied"}},
		"as does a native policy": {
			base: bad.and("p.yaml", nativeMost), edits: app(withNextImage(workload("web", 4))), status: 1, want: []string{"web changed: denied"},
		},
		"a broken file":        {base: good.and("apps/b.yaml", "apiVersion: v1\nkind: ["), old: 1, lacks: "read error"},
		"that is edited":       {base: good.and("apps/b.yaml", "apiVersion: v1\nkind: ["), edits: files{"apps/b.yaml": "apiVersion: v2\nkind: ["}, status: 2, want: []string{"changed: undecided"}},
		"or repaired":          {base: app("apiVersion: v1\nkind: ["), edits: app(workload("web", 1)), want: []string{"web added: ok"}, says: "could not be read at the base"},
		"hides its objects":    {base: good, edits: app("apiVersion: v1\nkind: ["), status: 2, want: []string{"added: undecided"}},
		"a build that fails":   {base: remote, edits: app(workload("api", 1)), want: []string{"api added: ok"}, old: 1},
		"and whose base moves": {base: remote, edits: files{"shared/a.yaml": workload("web", 9)}, status: 2, want: []string{"o changed: undecided"}},
		"a copy in a new scope": {
			base: overlays(map[string]string{"apps/a": workload("web", 4)}).and("p.yaml", most), edits: overlays(map[string]string{"apps/b": workload("web", 4)}),
			status: 1, want: []string{"b web added: denied"}, old: 1,
		},
		"a move to another cluster": {
			base:  overlays(map[string]string{"apps/a": workload("web", 4) + workload("api", 1), "apps/b": workload("api", 1)}).and("p.yaml", most),
			edits: overlays(map[string]string{"apps/a": workload("api", 1), "apps/b": workload("web", 4) + workload("api", 1)}), status: 1,
			want: []string{"b web added: denied", "a web removed: ok"},
		},
	})
}

func TestUpdatesAndRemovals(t *testing.T) {
	job := object("batch/v1", "Job", "name: once", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: app}]}}}")
	service := func(spec string) string {
		return object("v1", "Service", "name: web", "spec: {ports: [{port: 80}], "+spec+"}")
	}
	dns := func(more string) string {
		return object("v1", "Service", "name: dns", "spec: {ports: [{name: a, port: 53}"+more+"]}")
	}
	keepsZone := onOperations("UPDATE", policyFor("zone", "configmaps", rule("object.data.zone == oldObject.data.zone")))
	setsZone := onOperations("CREATE", policyFor("default", "configmaps", "defaults: [{path: data.zone, value: a}]"))
	kept := onOperations("DELETE", policyFor("kept", "configmaps", rule("oldObject.data.zone != 'a'")))
	zoned := configMap("name: c", "zone: a")
	scaler := func(version, more string) string {
		return object("autoscaling/"+version, "HorizontalPodAutoscaler", "name: web", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, "+more+"}")
	}
	changed := func(name, verdict string) []string { return []string{name + " changed: " + verdict} }
	runChangeCases(t, map[string]changeCase{
		"a rule for updates": {base: app(zoned).and("p.yaml", keepsZone), edits: app(configMap("name: c", "zone: b")), status: 1, want: changed("c", "denied")},
		"in another target": {
			base: app(zoned).and("p.yaml", keepsZone), edits: overlays(map[string]string{"apps/o": configMap("name: c", "zone: b")}).and("apps/a.yaml", ""),
			status: 1, want: changed("o c", "denied"),
		},
		"the base's defaults": {
			base: app(configMap("name: c", "a: b")).and("p.yaml", keepsZone+setsZone), edits: app(configMap("name: c", "zone: b")), status: 1, want: changed("c", "denied"), says: "policy zone",
		},
		"which stay":         {base: app(configMap("name: c", "a: b")).and("p.yaml", keepsZone+setsZone), edits: app(configMap("name: c", "a: c")), want: changed("c", "ok")},
		"a rule for creates": {base: app(workload("web", 1)).and("p.yaml", onOperations("CREATE", atMost(3))), edits: app(workload("web", 4)), want: changed("web", "ok"), says: "could not be created anew"},
		"an immutable field": {base: app(job), edits: app(withNextImage(job)), status: 1, want: changed("once", "denied"), says: "immutable"},
		"of a hook":          {base: app(annotated(job, "helm.sh/hook: pre-upgrade")), edits: app(annotated(withNextImage(job), "helm.sh/hook: pre-upgrade")), want: changed("once", "ok")},
		"with force":         {base: app(job), edits: app(annotated(withNextImage(job), "kustomize.toolkit.fluxcd.io/force: enabled")), want: changed("once", "ok")},
		"which deletes": {
			base:  app(job).and("p.yaml", onOperations("DELETE", policyFor("kept", "jobs", rule("false")))),
			edits: app(annotated(withNextImage(job), "kustomize.toolkit.fluxcd.io/force: enabled")), status: 1, want: changed("once", "denied"), says: "when it is deleted to be made anew",
		},
		"a port for a second protocol": {
			base:  app(dns("")).and("p.yaml", policyFor("tcp", "services", rule("object.spec.ports.size() == 1"))),
			edits: app(dns(", {name: b, port: 53, protocol: UDP}")), status: 1, want: changed("dns", "denied"), says: "policy tcp",
		},
		"of what never was":   {base: app(strings.Replace(job, "Never", "Always", 1)), edits: app(job), want: changed("once", "ok")},
		"a picked address":    {base: app(service("")), edits: app(service("clusterIP: 192.0.2.7")), status: 2, want: changed("web", "undecided"), says: "left this to the cluster"},
		"a headless Service":  {base: app(service("")), edits: app(service("clusterIP: None")), status: 1, want: changed("web", "denied"), says: "may not change once set"},
		"another API version": {base: app(scaler("v1", "maxReplicas: 2")), edits: app(scaler("v2", "maxReplicas: 3")), want: changed("web", "ok"), lacks: "as a new object"},

		"a removal":          {base: app(zoned+workload("web", 1)).and("p.yaml", kept), edits: app(workload("web", 1)), status: 1, want: []string{"c removed: denied"}, says: "[when it is deleted]"},
		"that is allowed":    {base: app(configMap("name: c", "zone: b")).and("p.yaml", kept), edits: files{"apps": ""}, want: []string{"c removed: ok"}},
		"that is not pruned": {base: app(annotated(zoned, "kustomize.toolkit.fluxcd.io/prune: disabled")).and("p.yaml", kept), edits: files{"apps": ""}, want: []string{"c removed: ok"}},
		"of one of two":      {base: app(zoned).and("apps/b.yaml", zoned).and("p.yaml", kept), edits: files{"apps/b.yaml": ""}},
		"with its Namespace": {
			base:  overlays(map[string]string{"apps/o": namespaceWith("tier: live") + zoned}).and("p.yaml", inTier(kept)),
			edits: files{"apps/o": ""}, status: 1, want: []string{"o default removed: ok", "o c removed: denied"},
		},
	})
}

func TestAChangeToTheRules(t *testing.T) {
	most := func(n int) string { return onOperations("CREATE, UPDATE", atMost(n)) }
	base, bad := app(workload("web", 2)).and("p.yaml", most(3)), files{"apps/b.yaml": workload("api", 5)}
	const lifted = "lifted: Deployment default/api: "
	added := []string{"api added: ok"}
	configured := base.and(".usher.yaml", "{policies: p.yaml, paths: apps}")
	hostPods := strings.Replace(workload("web", 2), "      containers", "      hostNetwork: true\n      containers", 1)
	runChangeCases(t, map[string]changeCase{
		"a stricter policy": {base: base, edits: files{"p.yaml": most(1)}, status: 1, want: []string{"web unchanged: denied"}, says: "[unchanged, and newly refused]"},
		"under PATH":        {base: app(workload("web", 2)), edits: files{"apps/p.yaml": most(1)}, status: 1, want: []string{"web unchanged: denied", "most added: ok"}},
		"and a touch":       {base: base, edits: app(withNextImage(workload("web", 2))).and("p.yaml", most(1)), status: 1, want: []string{"web changed: denied"}, lacks: "already broken"},
		"beside a template": {
			base: app(hostPods).and("p.yaml", most(3)), edits: app(strings.Replace(hostPods, "replicas: 2", "replicas: 3", 1)).and("p.yaml", most(3)+noHostNetwork),
			status: 1, want: []string{"web changed: denied"},
		},
		"a reworded one":   {base: base.and("p.yaml", most(1)), edits: files{"p.yaml": most(0)}, old: 1, says: "this change alters Policy most"},
		"a looser one":     {base: base, edits: bad.and("p.yaml", most(9)), want: added, says: lifted},
		"a removed one":    {base: base, edits: bad.and("p.yaml", noHostNetwork), want: added, says: "this change removes Policy most"},
		"an exception":     {base: base, edits: bad.and("p.yaml", most(3)+exceptionFor("api")), want: added, says: lifted},
		"one under PATH":   {base: app(workload("web", 2)).and("apps/p.yaml", most(3)), edits: bad.and("apps/p.yaml", ""), want: []string{"api added: ok", "most removed: ok"}, says: lifted},
		"a label":          {base: base.and("p.yaml", inTier(most(3))+namespaceWith("tier: live")), edits: bad.and("p.yaml", inTier(most(3))+namespaceWith("tier: trial")), want: added, says: lifted},
		"a higher budget":  {base: app(workload("web", 1)).and("p.yaml", cpuBudget(3)), edits: files{"apps/b.yaml": cpuWorkload("api", 5), "p.yaml": cpuBudget(9)}, want: added, says: lifted},
		"that lifts none":  {base: base, edits: files{"p.yaml": most(9)}, says: "1 rule changed", lacks: "lifted"},
		"an exclusion":     {base: configured, edits: bad.and(".usher.yaml", "{policies: p.yaml, paths: apps, exclude: b.yaml}"), args: " ", says: lifted},
		"an exemption":     {base: configured, edits: bad.and(".usher.yaml", "{policies: p.yaml, paths: apps, exempt-namespaces: default}"), args: " ", want: added, says: lifted},
		"no more policies": {base: configured, edits: bad.and(".usher.yaml", ""), args: "apps", want: added, says: ".usher.yaml: rules: this change alters the flags"},
		"a renamed folder": {base: configured, edits: files{"apps": "", "new/a.yaml": workload("web", 2), ".usher.yaml": "{policies: p.yaml, paths: new}"}, args: " ", says: "1 unchanged"},
		"the same flags":   {base: configured, edits: files{".usher.yaml": "{paths: [apps], policies: p.yaml}"}, args: " ", lacks: "rules:"},
	})

	enterChange(t, base, bad.and("p.yaml", most(9)))
	for format, want := range map[string]string{
		"markdown": "## ⚠️ Usher: admitted only because this change alters the rules", "github": "::warning file=apps/b.yaml,line=2,col=1,title=lifted",
		"sarif": "the base's rules deny this", "junit": "this change alters Policy most", "json": `"lifted": [` + "\n",
	} {
		execute(t, "", "check", "--base=main", "-p", "p.yaml", "apps", "-o", format).expect(t, 0, want)
	}
}

func TestBudgetsBeforeAndAfter(t *testing.T) {
	pod := func(name string) string {
		return object("v1", "Pod", "name: "+name, "spec: {containers: [{name: a, image: app, resources: {limits: {cpu: 2}}}]}")
	}
	two := func(a, b int) files { return app(cpuWorkload("a", a)+cpuWorkload("b", b)).and("p.yaml", cpuBudget(8)) }
	for name, c := range map[string]struct {
		changeCase
		line string
	}{
		"nothing":            {changeCase{base: two(3, 4)}, "7 7 0"},
		"growth":             {changeCase{base: two(3, 4), edits: two(4, 4), want: []string{"a changed: ok"}}, "7 8 0"},
		"too much":           {changeCase{base: two(3, 4), edits: two(6, 4), status: 1, want: []string{"a changed: denied"}}, "7 7 3"},
		"a swap":             {changeCase{base: two(2, 6), edits: two(6, 2), want: []string{"a changed: ok", "b changed: ok"}}, "8 8 0"},
		"a removal":          {changeCase{base: two(3, 4), edits: app(cpuWorkload("b", 4)), want: []string{"a removed: ok"}}, "7 4 0"},
		"an old excess":      {changeCase{base: two(6, 4)}, "10 10 0"},
		"that shrinks":       {changeCase{base: two(12, 4), edits: two(10, 4), want: []string{"a changed: ok"}}, "16 14 0"},
		"leaves no room":     {changeCase{base: two(6, 4), edits: files{"apps/0.yaml": cpuWorkload("c", 1)}, status: 1, want: []string{"c added: denied"}}, "10 10 1"},
		"nor for a pod":      {changeCase{base: two(3, 4), edits: files{"apps/0.yaml": pod("c")}, status: 1, want: []string{"c added: denied"}}, "7 7 2"},
		"an old pod has its": {changeCase{base: app(pod("a")+pod("b")).and("p.yaml", cpuBudget(3)), edits: files{"apps/0.yaml": pod("c")}, status: 1, want: []string{"c added: denied"}}, "4 4 2"},
		"a lower limit":      {changeCase{base: two(3, 4), edits: files{"p.yaml": cpuBudget(5)}, status: 1, want: []string{"b unchanged: denied"}}, "7 3 4"},
		"an old violation":   {changeCase{base: two(3, 4).and("p.yaml", cpuBudget(8)+atMost(3)), edits: app(cpuWorkload("a", 3) + cpuWorkload("b", 4) + cpuWorkload("c", 2)), status: 1, want: []string{"c added: denied"}, old: 1}, "7 7 2"},
	} {
		t.Run(name, func(t *testing.T) {
			lines := c.run(t).Budgets
			if len(lines) != 1 || lines[0].Before+" "+lines[0].After+" "+lines[0].Refused != c.line {
				t.Errorf("got %+v, want before, after and refused to be %s", lines, c.line)
			}
		})
	}
}

func TestBaseFromAnyFolder(t *testing.T) {
	base := overlays(map[string]string{"apps/o": workload("web", 4)}).and("p.yaml", atMost(3)).and("apps/left-out.yaml", workload("api", 4))
	enterChange(t, base, nil)
	root, _ := os.Getwd()
	for dir, prefix := range map[string]string{root: root + "/", filepath.Join(root, "apps"): "../", filepath.Dir(root): filepath.Base(root) + "/", t.TempDir(): root + "/"} {
		t.Chdir(dir)
		execute(t, "", "check", "--base=main", "-p", prefix+"p.yaml", "--exclude", prefix+"apps/left-out.yaml", prefix+"apps").
			expect(t, 0, "0 added, 0 changed, 0 removed, 1 unchanged; 1 old finding")
	}
	t.Chdir(root)
	execute(t, atMost(3), "check", "--base=main", "-p", "-", "apps").expect(t, 0, "2 old findings")
	execute(t, "", "check", "--base=main", "-").expect(t, 2, "standard input has no base")
	manifesttest.Files{".usher.yaml": "base: HEAD"}.Write(t, ".")
	execute(t, "", "check", "apps").expect(t, 2, "give --base on the command line")
}
