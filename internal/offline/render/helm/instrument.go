package helm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Go's templates can be neither interrupted nor traced, and Helm's engine gives no access to its writer.
// So each template is rewritten to call these functions of a recorder as it goes. Its output stays the same.
const (
	hookPrefix = "usherHook"
	hookEnter  = hookPrefix + "Enter"
	hookLeave  = hookPrefix + "Leave"
	hookAt     = hookPrefix + "At"
	hookText   = hookPrefix + "Text"
	hookPrint  = hookPrefix + "Print"
	hookTpl    = hookPrefix + "Tpl"
	hookWalk   = hookPrefix + "Walk"
	hookParse  = hookPrefix + "Parse"
	hookAPI    = hookPrefix + "API"
	hookGlob   = hookPrefix + "Glob"
	hookLines  = hookPrefix + "Lines"
)

// source is the text of a template. Text that was given to tpl has no file.
type source struct {
	file, text string
}

// site is a stretch of text or an action in a source.
type site struct {
	source *source
	offset int
	// literal is the text, and is empty for an action.
	literal string
	// references are the values that an action reads, as far as its text tells.
	references []fieldpath.Path
}

func (s *source) locate(offset int) yamldoc.Location {
	before := s.text[:offset]
	lineStart := strings.LastIndexByte(before, '\n') + 1
	return yamldoc.Location{File: s.file, Line: strings.Count(before, "\n") + 1, Column: len([]rune(before[lineStart:])) + 1}
}

// rewriter writes the instrumented form of one source.
type rewriter struct {
	strings.Builder
	source *source
	sites  []*site
	// first is the number of the first of its sites.
	first int
	err   error
}

// instrument returns the rewritten source and its sites, which are numbered from first. The first is the whole source.
func instrument(s *source, first int) (string, []*site, error) {
	const name = "gotpl"
	main, trees := parse.New(name), map[string]*parse.Tree{}
	main.Mode = parse.SkipFuncCheck
	if _, err := main.Parse(s.text, "", "", trees); err != nil {
		return "", nil, err
	}
	w := &rewriter{source: s, first: first}
	whole := w.addSite(&site{})
	for _, defined := range slices.Sorted(maps.Keys(trees)) {
		if tree := trees[defined]; tree != main {
			fmt.Fprintf(w, "{{define %s}}", strconv.Quote(defined))
			w.body(tree.Root, w.addSite(&site{offset: int(tree.Root.Pos)}))
			w.WriteString("{{end}}")
		}
	}
	w.body(main.Root, whole)
	return w.String(), w.sites, w.err
}

func (w *rewriter) addSite(s *site) int {
	s.source = w.source
	w.sites = append(w.sites, s)
	return w.first + len(w.sites) - 1
}

func (w *rewriter) body(root *parse.ListNode, start int) {
	// An empty definition does not replace an earlier one, so it has to stay empty.
	if parse.IsEmptyTree(root) {
		w.WriteString(root.String())
		return
	}
	fmt.Fprintf(w, "{{%s %d}}", hookEnter, start)
	w.list(root, bindings{})
	fmt.Fprintf(w, "{{%s}}", hookLeave)
}

func (w *rewriter) list(list *parse.ListNode, bound bindings) {
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			text := w.source.text[node.Pos:][:len(node.Text)]
			fmt.Fprintf(w, "{{%s %d}}", hookText, w.addSite(&site{offset: int(node.Pos), literal: text}))
		case *parse.ActionNode:
			w.action(node, bound)
		case *parse.TemplateNode:
			// As a call of include, it is recorded like any other action.
			w.begin(node, node.Pipe, bound)
			data := "nil"
			if node.Pipe != nil {
				data = "(" + node.Pipe.String() + ")"
			}
			fmt.Fprintf(w, "{{include %s %s | %s}}", strconv.Quote(node.Name), data, hookPrint)
		case *parse.IfNode:
			w.branch("if", &node.BranchNode, bound)
		case *parse.WithNode:
			w.branch("with", &node.BranchNode, bound)
		case *parse.RangeNode:
			w.branch("range", &node.BranchNode, bound)
		default:
			w.WriteString(node.String())
		}
	}
}

// begin announces an action, and guards the calls in its pipeline. It returns the action's site, and the values that it reads.
func (w *rewriter) begin(node parse.Node, pipe *parse.PipeNode, bound bindings) (int, []fieldpath.Path) {
	s := &site{offset: int(node.Position())}
	if pipe != nil {
		s.references = bound.references(pipe)
		w.guard(pipe)
	}
	number := w.addSite(s)
	fmt.Fprintf(w, "{{%s %d}}", hookAt, number)
	return number, s.references
}

func (w *rewriter) action(node *parse.ActionNode, bound bindings) {
	_, references := w.begin(node, node.Pipe, bound)
	if len(node.Pipe.Decl) > 0 {
		bound[node.Pipe.Decl[0].Ident[0]] = references
		w.WriteString(node.String())
		return
	}
	fmt.Fprintf(w, "{{%s | %s}}", node.Pipe, hookPrint)
}

func (w *rewriter) branch(keyword string, node *parse.BranchNode, bound bindings) {
	number, references := w.begin(node, node.Pipe, bound)
	fmt.Fprintf(w, "{{%s %s}}", keyword, node.Pipe)
	if keyword == "range" {
		// Each turn is a step, even if the body is empty.
		fmt.Fprintf(w, "{{%s %d}}", hookAt, number)
	}
	w.list(node.List, bound.within(keyword, node.Pipe, references))
	if node.ElseList != nil {
		w.WriteString("{{else}}")
		w.list(node.ElseList, maps.Clone(bound))
	}
	w.WriteString("{{end}}")
}

// guard passes the arguments of the functions that Helm keeps to itself through a hook.
func (w *rewriter) guard(node parse.Node) {
	switch node := node.(type) {
	case *parse.IdentifierNode:
		if strings.HasPrefix(node.Ident, hookPrefix) {
			w.err = fmt.Errorf("function %q not defined", node.Ident)
		}
	case *parse.ChainNode:
		w.guard(node.Node)
	case *parse.PipeNode:
		var commands []*parse.CommandNode
		for i, command := range node.Cmds {
			for j, argument := range command.Args {
				w.guard(argument)
				command.Args[j] = withMeasuredFiles(argument)
				if j > 0 && copiesFiles(argument) {
					command.Args[j] = through(hookWalk, command.Args[j])
				}
			}
			hook, count := hookFor(command)
			for j := 1; j <= min(count, len(command.Args)-1); j++ {
				command.Args[j] = through(hook, command.Args[j])
			}
			if i > 0 && count >= len(command.Args) {
				commands = append(commands, call(hook))
			}
			commands = append(commands, command)
			// Aliases can make parsed YAML far larger than its text.
			if hook == hookParse || copiesFiles(command.Args[0]) {
				commands = append(commands, call(hookWalk))
			}
		}
		node.Cmds = commands
	}
}

func call(function string, arguments ...parse.Node) *parse.CommandNode {
	return &parse.CommandNode{Args: append([]parse.Node{parse.NewIdentifier(function)}, arguments...)}
}

// through returns the argument (hook node).
func through(hook string, node parse.Node) parse.Node {
	return &parse.PipeNode{Cmds: []*parse.CommandNode{call(hook, node)}}
}

// hookFor returns the hook for a command's first count arguments.
func hookFor(command *parse.CommandNode) (hook string, count int) {
	switch fields := "." + strings.Join(fieldsOf(command.Args[0]), "."); {
	case strings.HasSuffix(fields, ".APIVersions.Has"):
		return hookAPI, 1
	case strings.HasSuffix(fields, ".Glob"):
		return hookGlob, 1
	case strings.HasSuffix(fields, ".Lines"):
		return hookLines, 1
	}
	function, ok := command.Args[0].(*parse.IdentifierNode)
	if !ok {
		return "", 0
	}
	switch function.Ident {
	case "tpl":
		return hookTpl, 1
	case "toYaml", "mustToYaml", "toYamlPretty", "toJson", "mustToJson", "toToml", "mustToToml":
		return hookWalk, 1
	case "fromYaml", "fromYamlArray", "fromJson", "fromJsonArray", "fromToml":
		return hookParse, 1
	case "eq", "ne":
		// Their error prints two values that cannot be compared. A constant can always be.
		if !slices.ContainsFunc(command.Args[1:], isConstant) {
			return hookWalk, len(command.Args)
		}
	}
	return "", 0
}

// copiesFiles reports whether a node may be a method of .Files that copies their content.
func copiesFiles(node parse.Node) bool {
	fields := fieldsOf(node)
	return len(fields) > 0 && slices.Contains([]string{"Get", "Lines", "AsConfig", "AsSecrets"}, fields[len(fields)-1])
}

// withMeasuredFiles passes the files that AsConfig or AsSecrets will encode through a hook first.
func withMeasuredFiles(node parse.Node) parse.Node {
	fields := fieldsOf(node)
	if len(fields) == 0 || fields[len(fields)-1] != "AsConfig" && fields[len(fields)-1] != "AsSecrets" {
		return node
	}
	method := fields[len(fields)-1]
	files := parse.NewIdentifier(cmp.Or(strings.TrimSuffix(node.String(), "."+method), "."))
	return &parse.ChainNode{Node: through(hookWalk, files), Field: []string{method}}
}

func fieldsOf(node parse.Node) []string {
	switch node := node.(type) {
	case *parse.FieldNode:
		return node.Ident
	case *parse.VariableNode:
		return node.Ident
	case *parse.ChainNode:
		return node.Field
	}
	return nil
}

func isConstant(node parse.Node) bool {
	return slices.Contains([]parse.NodeType{parse.NodeString, parse.NodeNumber, parse.NodeBool, parse.NodeNil}, node.Type())
}
