package library

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/screentest"
)

// spellings combines the parts that a reference may have.
func spellings() (images []string) {
	for _, host := range []string{
		"", "docker.io/", "index.docker.io/", "docker.io.other.test/", "localhost/", "localhost:5000/", "Team/", "[2001:db8::1]:5000/",
		"registry.example.com/", "registry.example.com:5000/", "registry.example.com.other.test/", "my-registry.example.com/",
	} {
		for _, path := range []string{"nginx", "team", "library/nginx", "team/app", "team-b/app", "team/a/b", "registry.example.com/app"} {
			for _, end := range []string{"", ":latest", ":5000", fmt.Sprintf(":latest@sha256:%064d", 1)} {
				images = append(images, host+path+end)
			}
		}
	}
	return images
}

// The image policies test text, so that they can be screened. They must read it as the kubelet's parser does.
func TestImagePoliciesAgreeWithTheKubelet(t *testing.T) {
	t.Parallel()
	agree := func(p *policy.Policy, allowed func(reference.Named) bool) {
		m := screentest.NewMatcher(t, p.Screens().Validations)
		for i, image := range spellings() {
			parsed, err := reference.ParseNormalizedNamed(image)
			if err != nil {
				t.Fatal(err)
			}
			pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: image}}}}
			if i%3 == 0 {
				pod.Spec.Containers[0].Image = ""
				pod.Spec.Volumes = []corev1.Volume{{Name: "a", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: image}}}}
			}
			if admitted, _ := m.Judge(t, p, screentest.Write{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Object: pod}); admitted != allowed(parsed) {
				t.Errorf("%s with %s: %s is admitted: %v", p.Name, p.Spec.Variables[0].Expression, image, admitted)
			}
		}
	}
	for _, registries := range [][]string{{"docker.io"}, {"docker.io/library", "registry.example.com:5000"}, {"docker.io/team", "registry.example.com/team", "localhost"}} {
		source := readPolicy(t, "image-registries")
		source.Spec.Variables[0].Expression = "['" + strings.Join(registries, "', '") + "']"
		agree(policy.Compile(source), func(image reference.Named) bool {
			return slices.ContainsFunc(registries, func(registry string) bool { return strings.HasPrefix(image.Name(), registry+"/") })
		})
	}
	agree(policy.Compile(readPolicy(t, "no-latest-tag")), func(image reference.Named) bool {
		_, hasDigest := image.(reference.Digested)
		return hasDigest || reference.TagNameOnly(image).(reference.Tagged).Tag() != "latest"
	})
}
