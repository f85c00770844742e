package guard

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"chela/internal/egress"
	"chela/internal/textfile"
)

// command is what parsing tells of a command line. It decides when to ask, and what a grant binds to.
// It enforces nothing: what it misses, the sandbox still refuses.
type command struct {
	// canonical is the same for spellings that differ only in spacing, comments or a wrapping `sh -c`.
	canonical string
	// looks is true if every part is known only to read.
	looks bool
	// destroys says what it would lose of git's history, if anything.
	destroys string
	// words are the arguments and redirections that may name files, and changes those that it may write.
	words, changes []string
	// quoted are the words in a Python program's strings.
	quoted []string
	// calls are its programs with their arguments, without quotes.
	calls []string
	// downloads and uploads are the hosts of its URLs.
	downloads, uploads []string
	// pushes are the remotes that it pushes to, with "" for the usual one.
	pushes []string
}

const (
	lookers = "basename cat cd cmp comm cut df diff dirname du echo egrep false fgrep file find grep head id jq ls md5sum nl od printf pwd " +
		"readlink realpath rg seq sha1sum sha256sum sleep sort stat tac tail test [ tr tree true type uname uniq wc which whoami"
	gitLookers = "blame cat-file check-ignore describe diff grep log ls-files ls-tree rev-list rev-parse shortlog show status"
	wrappers   = "command env exec nice nohup setsid sudo time timeout xargs"
	// namers are given many a word that they do not open.
	namers = "echo printf ls stat test [ git find"
)

var oneOf = textfile.OneOf

func parseCommand(line string) command {
	c := command{looks: true}
	c.canonical = c.read(line, 0)
	return c
}

// read notes what a script does, and returns its canonical form.
func (c *command) read(script string, depth int) (canonical string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil || depth > 8 {
		c.looks = false
		return strings.TrimSpace(script)
	}
	var inner string
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			words := make([]string, len(node.Args))
			for i, arg := range node.Args {
				words[i] = literal(arg)
			}
			looked := c.looks && len(node.Assigns) == 0
			c.looks = true
			if script := c.call(words, depth); len(file.Stmts) == 1 && file.Stmts[0].Cmd == node && len(node.Assigns) == 0 {
				inner = script
			}
			if !c.looks && len(words) > 0 && words[0] != "git" {
				c.changes = append(c.changes, words...)
			}
			c.looks = c.looks && looked
		case *syntax.Redirect:
			target := literal(node.Word)
			c.words = append(c.words, target)
			reads := slices.Contains([]syntax.RedirOperator{syntax.RdrIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc}, node.Op)
			if !reads && target != "/dev/null" && (node.Op != syntax.DplOut || !oneOf(target, "1 2 -")) {
				c.looks, c.changes = false, append(c.changes, target)
			}
		case *syntax.FuncDecl, *syntax.DeclClause:
			c.looks = false
		}
		return true
	})
	if inner != "" && len(file.Stmts[0].Redirs) == 0 && !file.Stmts[0].Background && !file.Stmts[0].Negated {
		return inner
	}
	var printed strings.Builder
	if syntax.NewPrinter().Print(&printed, file) != nil {
		return strings.TrimSpace(script)
	}
	return strings.TrimSpace(printed.String())
}

// readPython takes the words in a program's quotes for a command's, as they are in os.system("git push") and run(["git", "push"]).
func (c *command) readPython(line string) {
	_, code, _ := strings.Cut(line, "\n")
	for _, text := range quoted().FindAllString(code, -1) {
		c.quoted = append(c.quoted, strings.Fields(text[1:len(text)-1])...)
	}
	c.calls = append(c.calls, strings.Join(c.quoted, " "))
}

var quoted = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"[^"\n]*"|'[^'\n]*'`) })

// unknown stands for a word whose value the shell decides.
const unknown = "\x00"

// literal returns a word without its quotes.
func literal(word *syntax.Word) string {
	static := true
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node.(type) {
		case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			static = false
		}
		return static
	})
	if !static {
		return unknown
	}
	text, err := expand.Literal(&expand.Config{}, word)
	if err != nil {
		return unknown
	}
	return text
}

// call notes one program's call. If that is only `sh -c SCRIPT`, it returns the script's canonical form.
func (c *command) call(words []string, depth int) (script string) {
	if len(words) == 0 {
		return ""
	}
	program, args := path.Base(words[0]), words[1:]
	has := func(list string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { name, _, _ := strings.Cut(arg, "="); return oneOf(name, list) })
	}
	c.calls = append(c.calls, program+" "+strings.Join(args, " "))
	if operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") }); oneOf(program, "grep egrep rg sed awk") {
		c.words = append(c.words, operands[min(1, len(operands)):]...) // the first is a pattern
	} else if !oneOf(program, namers) {
		c.words = append(c.words, operands...)
	}
	switch {
	case oneOf(program, "sh bash dash zsh") && len(args) >= 2 && oneOf(args[0], "-c -lc -ec") && args[1] != unknown:
		c.looks = c.looks && words[0] == program
		if script = c.read(args[1], depth+1); len(args) == 2 && args[0] == "-c" && oneOf(words[0], "sh bash /bin/sh /bin/bash") {
			return script
		}
	case oneOf(program, wrappers):
		c.looks = false
		if i := slices.IndexFunc(args, func(arg string) bool {
			return arg != "" && !strings.ContainsAny(arg[:1], "-0123456789") && !strings.Contains(arg, "=")
		}); i >= 0 && depth < 8 {
			c.call(args[i:], depth+1)
		}
	case program == "git":
		c.git(args, has)
	case oneOf(program, "curl wget"):
		sends := has("-d -F -T --data --data-raw --data-binary --data-urlencode --form --json --upload-file --post-data --post-file --method") ||
			has("-X --request -XPOST -XPUT -XDELETE -XPATCH") && !has("GET HEAD")
		c.reach(args, sends)
	case program == "rm":
		c.looks = false
		if slices.ContainsFunc(args, func(arg string) bool {
			return strings.HasPrefix(path.Clean(arg)+"/", ".git/") && !strings.HasSuffix(arg, ".lock")
		}) {
			c.destroys = "the repository's history"
		}
	default:
		c.looks = c.looks && words[0] == program && oneOf(program, lookers) && !has("-delete -exec -execdir -ok -okdir -fprint -fprintf -fls --pre --output --compress-program") &&
			(program != "sort" && program != "tree" || !has("-o"))
	}
	return ""
}

func (c *command) git(args []string, has func(string) bool) {
	verb := ""
	for i := 0; i < len(args) && verb == ""; i++ {
		if oneOf(args[i], "-C -c") {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			verb = args[i]
		}
	}
	lists := oneOf(verb, "branch remote tag") && !slices.ContainsFunc(args, func(arg string) bool { return arg != verb && !oneOf(arg, "-v -vv -a -r -l --list --show-current") })
	looks := c.looks && (lists || oneOf(verb, gitLookers)) && !has("-c --output")
	if oneOf(verb, "clone fetch pull push ls-remote submodule") {
		c.reach(args, verb == "push")
	}
	if verb == "push" && !has("-C") {
		operands := slices.DeleteFunc(slices.Clone(args[slices.Index(args, verb)+1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
		c.pushes = append(c.pushes, append(operands, "")[0])
	}
	switch c.looks = looks; {
	case verb == "push" && (has("-f --force --force-with-lease --delete -d --mirror") || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "+") })):
		c.destroys = "history on the remote"
	case oneOf(verb, "filter-branch filter-repo prune"), verb == "reflog" && has("expire delete"), verb == "gc" && has("--prune"):
		c.destroys = "commits that git could otherwise recover"
	case verb == "stash" && has("clear drop"):
		c.destroys = "stashed changes"
	}
}

func (c *command) reach(args []string, sends bool) {
	c.looks = false
	for _, arg := range args {
		u, err := url.Parse(arg)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			continue
		}
		// A sandbox has a loopback of its own, so such an address is most likely a test server's.
		if host, err := egress.ParseHost(arg); err != nil || oneOf(u.Hostname(), "localhost 127.0.0.1 ::1 0.0.0.0") {
			continue
		} else if sends {
			c.uploads = append(c.uploads, host)
		} else {
			c.downloads = append(c.downloads, host)
		}
	}
}
