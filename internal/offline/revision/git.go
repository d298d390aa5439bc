package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// maxListing bounds what git may print of names.
const maxListing = 64 << 20

var errListing = fmt.Errorf("the repository's list of files is larger than %d MiB; check without --base", maxListing>>20)

// repository is a folder in which git runs. Each command that is used only reads.
type repository string

// environment keeps git from writing the index, and from fetching what a partial clone lacks. It leaves
// out the variables by which a hook names its own repository, since the paths say which one is meant.
func environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	return append(inherited, "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C")
}

func (r repository) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = string(r), environment(), time.Second
	return cmd
}

// boundedText fails once it is full, which ends the command that writes to it.
type boundedText struct {
	text   strings.Builder
	isFull bool
}

func (b *boundedText) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxListing {
		b.isFull = true
		return 0, errListing
	}
	return b.text.Write(data)
}

// output returns what git prints, without the last newline.
func (r repository) output(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr boundedText
	cmd := r.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	switch err := cmd.Run(); {
	case err == nil:
		return strings.TrimSuffix(stdout.text.String(), "\n"), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case stdout.isFull:
		return "", errListing
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("git is not on the PATH; install it")
	default:
		said := strings.Join(strings.Fields(stderr.text.String()), " ")
		return "", fmt.Errorf("git %s: %s", args[0], terminal.Printable(clip.To(500, cmp.Or(said, err.Error()))))
	}
}

// list returns the records of a command that ends each with a zero byte.
func (r repository) list(ctx context.Context, args ...string) ([]string, error) {
	text, err := r.output(ctx, args...)
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 }), err
}

// commit returns the commit that a revision names, or "".
func (r repository) commit(ctx context.Context, revision string) string {
	id, _ := r.output(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if strings.HasPrefix(id, "^") {
		return ""
	}
	return id
}

const deepen = "this clone is shallow, so run git fetch --unshallow, or give the checkout step fetch-depth: 0 (on GitLab, GIT_DEPTH: 0)"

// mergeBase returns the commit at which the work tree's history left ref.
func (r repository) mergeBase(ctx context.Context, ref string) (string, error) {
	if strings.HasPrefix(ref, "-") {
		return "", errors.New("a revision cannot start with a dash; name a branch, a tag or a commit")
	}
	refuse := func(cause, fix string) error {
		if shallow, _ := r.output(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
			fix = deepen
		}
		return cmp.Or(context.Cause(ctx), fmt.Errorf("%s; %s", cause, fix))
	}
	named, head := r.commit(ctx, ref), r.commit(ctx, "HEAD")
	switch {
	case head == "":
		return "", refuse("the current branch has no commit yet", "check without --base")
	case named == "" && r.commit(ctx, "origin/"+ref) != "":
		return "", fmt.Errorf("git knows no such branch here; write origin/%s", ref)
	case named == "":
		return "", refuse("git knows no such revision", "check the name, or run git fetch")
	}
	args := []string{"merge-base", named, head}
	// A merge that is yet to be committed is in the work tree already.
	if merging := r.commit(ctx, "MERGE_HEAD"); merging != "" {
		args = append(args, merging)
	}
	commit, err := r.output(ctx, args...)
	if err != nil {
		return "", refuse("it has no commit in common with HEAD", "name the branch that this one is to be merged into")
	}
	return commit, nil
}
