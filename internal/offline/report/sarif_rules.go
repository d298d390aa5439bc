package report

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	homePage = "https://github.com/usher-k8s/usher"
	manual   = homePage + "/blob/main/docs/reference/"
	// sarifMaxID is the longest name of a rule that GitHub accepts.
	sarifMaxID = 255
)

// ruleHelp says what a rule's findings mean, and what to do about them.
type ruleHelp struct{ title, meaning, remedy, page string }

var ownRules = map[string]ruleHelp{
	ruleBuiltIn: {
		"Invalid object", "The API server or one of Usher's built-in rules would refuse the object.",
		"Correct the field that the message names.", "server-checks.md",
	},
	ruleUndecided: {
		"Could not be judged", "Something that a verdict needs is missing or cannot be read. That is never a pass.",
		"Add or correct what the message names.", "check.md#what-is-undecided",
	},
	ruleChanged: {
		"The rules change", "The change alters what is allowed, and is judged by its own version. This does not fail the check.",
		"Have the owners of the rules review it.", "changes.md#changes-to-the-rules",
	},
	ruleWarning: {
		"Warning", "The object may not work as it was meant to. This does not fail the check.",
		"Make the change that the message suggests.", "check.md",
	},
}

func helpFor(rule string) ruleHelp {
	if help, ok := ownRules[rule]; ok {
		return help
	}
	if name, ok := strings.CutPrefix(rule, ruleBudgetPrefix); ok {
		return ruleHelp{
			"Over budget " + name, "The object asks for more than the Budget " + name + " has left.",
			"Ask for less, or have the budget's owners raise its limit.", "budget.md",
		}
	}
	return ruleHelp{
		"Breaks " + rule, "The object breaks the policy and rule " + rule + ".",
		"Change the field that the message names, or ask the policy's owners for a PolicyException.", "policy.md",
	}
}

func sarifRuleOf(id string) sarifRule {
	help := helpFor(id)
	return sarifRule{
		ID: id, ShortDescription: sarifMessage(help.title), FullDescription: sarifMessage(help.meaning),
		Help: sarifMessage(help.meaning + " " + help.remedy), HelpURI: manual + help.page,
	}
}

// sarifRuleID keeps long names apart by a digest.
func sarifRuleID(rule string) string {
	if len(rule) <= sarifMaxID {
		return rule
	}
	digest := fmt.Sprintf("%.8x", sha256.Sum256([]byte(rule)))
	return clip.To(sarifMaxID-len(digest), rule) + digest
}
