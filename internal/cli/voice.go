package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/document"
	"chela/internal/engine"
	"chela/internal/llm/local"
	"chela/internal/tui"
	"chela/internal/voice"
)

// maxRecording fits a request in base64.
const maxRecording = 7_500_000

func voiceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "voice", Short: "Show what hears and speaks, set that up, or use it", Args: cobra.NoArgs, RunE: connected(showVoice)}
	var model, name, output string
	pull := &cobra.Command{Use: "pull", Short: "Download a Whisper model and a Piper voice (210 MB), and use them", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := pullVoice(cmd.Context(), model, name); err != nil {
				return err
			}
			return connected(showVoice)(cmd, nil)
		}}
	pull.Flags().StringVar(&model, "model", "", "only the Whisper model of this `NAME`: tiny, base, small, large-v3-turbo-q5_0, …")
	pull.Flags().StringVar(&name, "voice", "", "only the Piper voice of this `NAME`, such as zh_CN-huayan-medium")
	say := &cobra.Command{Use: "say [TEXT]", Short: "Read aloud a text, or what is piped in",
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			return sayAloud(ctx, api, args, output)
		})}
	say.Flags().StringVarP(&output, "output", "o", "", "save it at `PATH`, which ends in .wav, .ogg or .opus")
	cmd.AddCommand(pull, say, &cobra.Command{Use: "hear [FILE]", Short: "Print the words of a recording, or of one that is piped in", Args: cobra.MaximumNArgs(1), RunE: connected(hearFile)})
	return cmd
}

func showVoice(ctx context.Context, api *client.Client, _ []string) error {
	needs, err := client.Do[[]voice.Requirement](ctx, api, http.MethodGet, "/api/voice", nil)
	for _, need := range needs {
		fmt.Printf("%s: %s\n", need.Name, tui.OneLine(cmp.Or(need.Found, "not ready: "+need.Problem)))
	}
	return err
}

// pullVoice fetches what is named, or else all that the settings would use on this machine.
func pullVoice(ctx context.Context, model, name string) error {
	home, err := config.Home()
	if err != nil {
		return err
	}
	settings, getenv, err := app.LoadConfig(home)
	if err != nil {
		return err
	}
	c := settings.Voice
	for _, side := range []struct {
		table, key, asked, usual string
		local                    bool
		source                   func(home, name string) (voice.Download, error)
	}{
		{"voice.hear", "model", model, cmp.Or(c.Hear.Model, voice.DefaultModel), c.Hear.IsLocal(), voice.Model},
		{"voice.speak", "voice", name, cmp.Or(c.Speak.Voice, voice.DefaultVoice), c.Speak.IsLocal(), voice.PiperVoice},
	} {
		if side.asked == "" && (model+name != "" || !side.local || !filepath.IsLocal(side.usual) || side.usual[0] == '~') {
			continue
		} else if !side.local {
			return fmt.Errorf("[%s] in %s names another provider; delete that table first", side.table, config.File)
		}
		wanted := cmp.Or(side.asked, side.usual)
		d, err := side.source(home, wanted)
		if err != nil {
			return err
		} else if _, absent := os.Stat(d.Path()); absent != nil {
			err = withBar(wanted, func(progress func(done, total int64)) error {
				return local.Shelf{Home: home}.Fetch(ctx, d.Folder, d.Repo, d.Files, getenv, progress)
			})
		}
		if err == nil {
			err = config.Set(home, side.table, []config.KeyValue{{Key: side.key, Value: wanted}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hearFile(ctx context.Context, api *client.Client, args []string) (err error) {
	file := os.Stdin
	if len(args) > 0 && args[0] != "-" {
		if file, err = os.Open(args[0]); err != nil {
			return err
		}
		defer file.Close()
	} else if isTerminal(file) {
		return errors.New("name a recording, or pipe one in")
	}
	audio, err := io.ReadAll(io.LimitReader(file, maxRecording+1))
	if err != nil {
		return err
	} else if len(audio) > maxRecording {
		return fmt.Errorf("%s is over 7.5 MB; `ffmpeg -i FILE -ac 1 -b:a 32k small.ogg` makes it smaller", file.Name())
	}
	heard, err := client.Do[voice.Transcription](ctx, api, http.MethodPost, "/api/voice/hear", voice.HearRequest{Audio: audio})
	if err != nil {
		return fmt.Errorf("cannot transcribe %s: %w", file.Name(), err)
	}
	_, err = fmt.Println(tui.Printable(heard.Text))
	return err
}

// sayAloud plays a text, unless it is to be saved or piped on.
func sayAloud(ctx context.Context, api *client.Client, args []string, output string) error {
	request := voice.SayRequest{Text: strings.Join(args, " ")}
	if ending := strings.ToLower(filepath.Ext(output)); ending == ".ogg" || ending == ".opus" {
		request.Format = "opus"
	} else if output != "" && ending != ".wav" {
		return errors.New("the output's name must end in .wav, .ogg or .opus")
	}
	if len(args) == 0 && !isTerminal(os.Stdin) {
		piped, err := io.ReadAll(os.Stdin)
		if err == nil {
			request.Text, err = document.Decode(piped, "")
		}
		if err != nil {
			return err
		}
	}
	said, err := client.Do[voice.SaidAloud](ctx, api, http.MethodPost, "/api/voice/say", request)
	switch {
	case err != nil:
		return err
	case said.Audio == nil:
		return errors.New("there is nothing to say; code, tables and addresses are not read aloud")
	case said.More:
		fmt.Fprintln(os.Stderr, "Only the first 3,000 characters are read.")
	}
	if output != "" {
		return os.WriteFile(output, said.Audio, 0o600)
	} else if !isTerminal(os.Stdout) {
		_, err = os.Stdout.Write(said.Audio)
		return err
	}
	player, err := engine.Engine{Name: "a player", For: "playing speech", Programs: []string{"afplay", "pw-play", "paplay", "aplay", "ffplay"},
		Get: map[string]string{"": "install ffmpeg, or save the speech with --output"}}.Find("")
	if err != nil {
		return err
	}
	file, err := os.CreateTemp("", "chela-*.wav")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if _, err := file.Write(said.Audio); errors.Join(err, file.Close()) != nil {
		return fmt.Errorf("cannot write %s", file.Name())
	}
	play := exec.CommandContext(ctx, player, file.Name())
	if play.Stderr = os.Stderr; strings.HasPrefix(filepath.Base(player), "ffplay") {
		play.Args = append(play.Args, "-nodisp", "-autoexit", "-v", "error")
	}
	return play.Run()
}
