package crew

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"chela/internal/compact"
	"chela/internal/tool"
)

type changes struct {
	diff, stat string
	commits    string
	size       int64
}

// commits bundles those that a step made in its copy's own repository, on any branch, and lists them.
func (c *Crew) commits(ctx context.Context, d copyDir) (string, error) {
	const made = ".git/commits.bundle"
	access := tool.Access{Read: []string{d.tips()}}
	list, none := c.git(ctx, d.work(), access, "--git-dir=.git", "log", "--format=%h %s", "--max-count=20", "--all", "--ignore-missing", "--stdin", "<", d.tips())
	if none != nil || list == "" {
		return "", nil //nolint:nilerr // there is no repository
	} else if _, err := c.git(ctx, d.work(), access, "--git-dir=.git", "bundle", "create", "--quiet", made, "--all", "--ignore-missing", "--stdin", "<", d.tips()); err != nil {
		return "", err
	}
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return "", err
	}
	defer root.Close()
	return c.Runner.Guard.LastRedactor().Redact(compact.Excerpt(list, problemRoom)), root.Rename("work/"+made, filepath.Base(d.bundle()))
}

// changes writes the patch of what a step has done to its copy.
func (c *Crew) changes(ctx context.Context, p *record, s Step) (all changes, err error) {
	if s.Base == "" {
		return all, nil
	}
	d := c.copyOf(p, s)
	err = locked(ctx, filepath.Join(string(d), "lock"), func() error {
		tree, err := c.snapshot(ctx, d)
		if err == nil {
			_, err = c.measure(ctx, d, "diff-tree", "-r", "--binary", "--output="+d.patch(), s.Base, tree)
		}
		info, missing := os.Stat(d.patch())
		if err = cmp.Or(err, missing); err != nil {
			return err
		} else if all.size = info.Size(); all.size > maxPatch {
			return fmt.Errorf("they are larger than %d MiB", maxPatch>>20)
		}
		if all.stat, err = c.measure(ctx, d, "diff-tree", "-r", "--stat=100", "--stat-count=30", s.Base, tree); err == nil {
			all.diff, err = c.measure(ctx, d, "diff-tree", "-p", s.Base, tree)
		}
		if _, missing := os.Stat(filepath.Join(d.work(), ".git")); err == nil && missing == nil {
			all.commits, err = c.commits(ctx, d)
		}
		all.diff = c.Runner.Guard.LastRedactor().Redact(compact.Excerpt(all.diff, diffRoom))
		return err
	})
	if err != nil {
		return changes{}, fmt.Errorf("Its changes cannot be taken from its copy: %w", err)
	}
	return all, nil
}

// merge applies a step's patch to the workspace's files after a clean dry run, as a part of the turn that asked for it.
// It leaves the workspace's repository alone, so the changes are there to review and commit.
func (c *Crew) merge(ctx context.Context, p *record, s Step) error {
	if s.Size == 0 {
		return nil
	}
	d, top := c.copyOf(p, s), p.Part.Above[0]
	begun := filepath.Join(string(d), "merging")
	env := tool.Env{Conversation: top.Conversation, Turn: p.Part.Turn, Dir: p.Dir, Scratch: p.Part.Scratch}
	apply := func(ctx context.Context, flags ...string) error {
		_, err := c.git(ctx, p.Dir, tool.Access{Read: []string{d.patch()}, SecretFiles: true},
			slices.Concat([]string{"--git-dir=" + filepath.Join(string(d), "none"), "apply", "--whitespace=nowarn"}, flags, []string{d.patch()})...)
		return err
	}
	return locked(ctx, filepath.Join(c.copies(p), "merge.lock"), func() error {
		if _, err := os.Stat(begun); err == nil && apply(ctx, "--check", "--reverse") == nil { // it was applied just before a crash
			return nil
		} else if err := apply(ctx, "--check"); err != nil {
			return fmt.Errorf("The workspace has changed in the same places since its copy was made, so nothing was changed:\n%s", quoted(err.Error()))
		}
		action, err := c.Undoable(tool.Tool{Prepare: func(string) (tool.Action, error) {
			return tool.Action{Effect: tool.Effect{Kind: tool.Run}, Run: func(ctx context.Context, _ tool.Env) (tool.Result, error) {
				return tool.Result{}, apply(context.WithoutCancel(ctx)) // half a patch is worse than a late stop
			}}, nil
		}}).Prepare("")
		if err = cmp.Or(err, os.WriteFile(begun, nil, 0o600)); err == nil {
			_, err = action.Run(ctx, env)
		}
		return err
	})
}

// keepsPatch reports whether a step did work that was neither merged nor beaten.
func (s Step) keepsPatch(p *record) bool {
	return s.Size > 0 && s.State != Done && s.unbeaten(p)
}

func (s Step) keepsCommits(p *record) bool { return s.Commits != "" && s.unbeaten(p) }

func (s Step) unbeaten(p *record) bool {
	return s.State.final() && (p.Winner == "" || p.Winner == s.ID)
}
