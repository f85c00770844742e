package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/connect/mcp"
	"chela/internal/tui"
)

const mcpServers = "/api/mcp/servers"

func mcpServer(name string) string { return mcpServers + "/" + url.PathEscape(name) }

func mcpCommands() []*cobra.Command {
	cmd := listCommand("mcp", "Connect MCP servers, or be one", mcpServers, "There is no MCP server. `chela mcp add --help` shows how to add one.", "NAME STATE TOOLS SERVER",
		func(s mcp.Standing) []string {
			return []string{s.Name, s.State, fmt.Sprint(len(s.Tools)), strings.TrimSuffix(fmt.Sprintf("%s — %.300s", s.Target, s.Error), " — ")}
		})
	add := func(verb, short string, run func(ctx context.Context, api *client.Client, name string) error) {
		cmd.AddCommand(&cobra.Command{Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1),
			RunE: connected(func(ctx context.Context, api *client.Client, args []string) error { return run(ctx, api, args[0]) })})
	}
	add("remove", "Remove a server, with its secrets", func(ctx context.Context, api *client.Client, name string) error {
		return change(ctx, api, http.MethodDelete, mcpServer(name), nil, "Removed.")
	})
	add("test", "Connect to a server, and list its tools", func(ctx context.Context, api *client.Client, name string) error {
		status, err := client.Do[mcp.Standing](ctx, api, http.MethodPost, mcpServer(name)+"/test", nil)
		if err != nil {
			return err
		}
		return printList(status.Tools, false, "It is "+status.State+", and has no tools.", "TOOL DESCRIPTION", func(t mcp.ToolInfo) []string { return []string{t.Name, fmt.Sprintf("%.100s", t.Description)} })
	})
	add("login", "Log in to a server, in a browser on any machine", mcpLogin)
	add("logout", "Forget a server's login", func(ctx context.Context, api *client.Client, name string) error {
		return change(ctx, api, http.MethodDelete, mcpServer(name)+"/login", nil, "Logged out.")
	})
	cmd.AddCommand(mcpAddCommand())
	cmd.AddCommand(mcpDoorCommands()...)
	return []*cobra.Command{cmd}
}

func mcpAddCommand() *cobra.Command {
	var given mcp.NewServer
	var env, headers []string
	cmd := &cobra.Command{Use: "add [NAME] [URL | FILE | - | -- COMMAND ARGS…]", Short: "Try a server, and save it", Args: cobra.MinimumNArgs(1),
		Example: `  chela mcp add notion
  chela mcp add docs https://example.org/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'
  chela mcp add files -- npx -y @modelcontextprotocol/server-filesystem ~/Documents
  chela mcp add claude_desktop_config.json`,
		Long: "Try a server and save it, with its secrets in .env. Give a URL, a command, another client's JSON (- reads standard input), or one of these names:\n"}
	for _, known := range mcp.Catalogue() {
		cmd.Long += fmt.Sprintf("\n  %-11s %s", known.Name, known.About)
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&env, "env", "e", nil, "a command's variable, as `NAME=VALUE`, or NAME to take it from this shell")
	flags.StringArrayVarP(&headers, "header", "H", nil, "an HTTP header, as `'Name: value'`")
	flags.StringVar(&given.Transport, "transport", "", "stdio, http or sse (default: found by trying)")
	flags.StringVar(&given.Cwd, "cwd", "", "the `FOLDER` in which a command starts")
	flags.StringSliceVar(&given.Agents, "agent", nil, "offer it only to the agent of this `NAME`")
	flags.BoolVar(&given.Shared, "shared", false, "offer it in other people's conversations and in groups too")
	flags.BoolVar(&given.Trusted, "trusted", false, "no stranger can write what it returns")
	flags.BoolVar(&given.Untested, "no-test", false, "save it without trying it")
	flags.StringVar(&given.ClientID, "client-id", "", "the `ID` of an OAuth client that you registered")
	flags.StringVar(&given.ClientSecret, "client-secret", "", "its `SECRET`")
	flags.StringVar(&given.Grant, "grant", "", "client_credentials, to log in with those two alone")
	flags.IntVar(&given.CallbackPort, "callback-port", 0, "the `PORT` in its redirect URL, http://127.0.0.1:PORT/callback")
	cmd.RunE = connected(func(ctx context.Context, api *client.Client, args []string) error {
		all, err := mcpAdditions(ctx, args, cmd.ArgsLenAtDash() >= 0)
		var problems []error
		for _, found := range all {
			in := given
			in.Name, in.Command, in.Args, in.URL, in.Disabled = found.Name, found.Command, found.Args, found.URL, found.Disabled
			in.Cwd, in.Transport = cmp.Or(in.Cwd, found.Cwd), cmp.Or(in.Transport, found.Transport)
			in.Env, in.Headers = withPairs(found.Env, env, "="), withPairs(found.Headers, headers, ":")
			problems = append(problems, mcpAdd(ctx, api, in))
		}
		return errors.Join(append(problems, err)...)
	})
	return cmd
}

// withPairs adds pairs to a table. A name alone stands for the variable of that name.
func withPairs(table map[string]string, pairs []string, between string) map[string]string {
	if table == nil {
		table = map[string]string{}
	}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, between)
		if !found {
			name, value, found = strings.Cut(pair, "=")
		}
		if name = strings.TrimSpace(name); !found {
			value = "${" + name + "}"
		}
		table[name] = strings.TrimSpace(value)
	}
	return table
}

// mcpAdditions tells from the arguments which servers are meant.
func mcpAdditions(ctx context.Context, args []string, dashed bool) ([]mcp.NewServer, error) {
	name, last := "", args[len(args)-1]
	if len(args) > 1 {
		name, args = args[0], args[1:]
	}
	known := slices.IndexFunc(mcp.Catalogue(), func(k mcp.KnownServer) bool { return strings.EqualFold(k.Name, last) })
	var text string
	var err error
	switch u, _ := url.Parse(last); {
	case len(args) == 1 && u != nil && u.Host != "":
		labels := strings.Split(u.Hostname(), ".")
		return []mcp.NewServer{{Name: cmp.Or(name, labels[max(0, len(labels)-2)]), Config: mcp.Config{URL: last}}}, nil
	case len(args) == 1 && !dashed && known >= 0:
		return []mcp.NewServer{{Name: cmp.Or(name, mcp.Catalogue()[known].Name), Config: mcp.Catalogue()[known].Config}}, nil
	case len(args) == 1 && strings.HasPrefix(last, "{"):
		text = last
	case name != "" && (dashed || len(args) > 1 || last != "-" && !strings.HasPrefix(strings.ToLower(filepath.Ext(last)), ".json")):
		return []mcp.NewServer{{Name: name, Config: mcp.Config{Command: args[0], Args: args[1:]}}}, nil
	default:
		file := os.Stdin
		if last != "-" {
			if file, err = os.Open(last); err != nil {
				return nil, fmt.Errorf("%s is not a well-known server, a URL or a file that can be read; see `chela mcp add --help`", last)
			}
			defer file.Close()
		}
		text, err = interruptible(ctx, func() (string, error) {
			data, err := io.ReadAll(io.LimitReader(file, 16<<20))
			return string(data), err
		})
	}
	if err != nil {
		return nil, err
	}
	all, err := mcp.ReadJSON([]byte(text))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the servers: %w", err)
	case len(all) == 1:
		if all[0].Name = cmp.Or(name, all[0].Name); all[0].Name == "" {
			return nil, errors.New("the server has no name; give one first, as in `chela mcp add NAME FILE`")
		}
	case name != "":
		if all = slices.DeleteFunc(all, func(a mcp.NewServer) bool { return a.Name != name }); len(all) == 0 {
			return nil, fmt.Errorf("none of these servers is named %s", name)
		}
	}
	return all, nil
}

func mcpAdd(ctx context.Context, api *client.Client, in mcp.NewServer) error {
	home, _ := config.Home() // connected has found it
	getenv, err := config.LoadEnv(home)
	if err != nil {
		return err
	}
	user, _ := os.UserHomeDir()
	here, _ := os.Getwd()
	if err := in.Fill(func(name string) string {
		return cmp.Or(map[string]string{"userHome": user, "workspaceFolder": here}[name], getenv(name))
	}, func(name string) (string, error) {
		if !isTerminal(os.Stdin) {
			return "", fmt.Errorf("%s needs %s; set that variable, or run this in a terminal to be asked", in.Name, name)
		}
		return new(prompter).secret(ctx, tui.OneLine(in.Name+" needs "+name)+" (not shown)")
	}); err != nil {
		return err
	}
	// The server starts in a folder of its own, so paths that are meant from here are made whole.
	whole := func(word string, relative bool) string {
		if rest, found := strings.CutPrefix(word, "~/"); found {
			return filepath.Join(user, rest)
		} else if _, err := os.Stat(word); err == nil && relative && !filepath.IsAbs(word) {
			return filepath.Join(here, word)
		}
		return word
	}
	in.Command = whole(in.Command, in.Cwd == "" && filepath.Base(in.Command) != in.Command)
	for i, arg := range in.Args {
		in.Args[i] = whole(arg, in.Cwd == "" && strings.ContainsAny(arg, `./\`))
	}
	in.Cwd = whole(in.Cwd, true)
	status, err := client.Do[mcp.Standing](ctx, api, http.MethodPost, mcpServers, in)
	switch {
	case err != nil:
		return err
	case status.State == mcp.NeedsLogin && isTerminal(os.Stdin):
		fmt.Printf("Added %s. It needs a login.\n", status.Name)
		return mcpLogin(ctx, api, status.Name)
	case status.State == mcp.NeedsLogin:
		fmt.Printf("Added %s. It needs a login: run `chela mcp login %[1]s`.\n", status.Name)
	case status.State == "connected":
		fmt.Printf("Added %s. Tools: %d. Prompts: %d.\n", status.Name, len(status.Tools), len(status.Prompts))
	default:
		fmt.Printf("Added %s (%s).\n", status.Name, status.State)
	}
	return nil
}

func mcpLogin(ctx context.Context, api *client.Client, name string) error {
	path := mcpServer(name) + "/login"
	login, err := client.Do[mcp.LoginStep](ctx, api, http.MethodPost, path, nil)
	if err != nil {
		return err
	}
	fmt.Printf("Open this page to log in:\n\n%s\n\nIn a browser on another machine, it ends on a page that does not load. Paste that page's address here.\n", tui.OneLine(login.URL))
	if isTerminal(os.Stdout) && hasScreen() {
		_ = defaultBrowser(login.URL).Start() // the address is on the screen if this fails
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for lines := new(prompter); ctx.Err() == nil; {
			line, end := lines.line()
			if strings.TrimSpace(line) != "" && ctx.Err() == nil {
				if _, err := client.Do[mcp.Standing](ctx, api, http.MethodPut, path, mcp.LoginStep{URL: line}); err != nil && ctx.Err() == nil {
					fmt.Println(tui.OneLine(err.Error()))
				}
			}
			if end != nil {
				return
			}
		}
	}()
	status, err := client.Do[mcp.Standing](ctx, api, http.MethodPut, path, mcp.LoginStep{})
	if err == nil {
		fmt.Printf("Logged in to %s. Tools: %d.\n", status.Name, len(status.Tools))
	}
	return err
}
