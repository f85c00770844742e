package wecom

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
)

func TestContract(t *testing.T) {
	channeltest.Run(t, Platform(), start, map[string]string{
		"threads": "WeCom has none", "names": "a robot is told only IDs", "away": "WeCom keeps nothing for a robot that is not connected",
		"voice in": "speech comes only as text", "voice out": "a voice note must be AMR, so speech goes as a file",
		"stickers in": "a robot is told of none", "stickers out": "a robot has none", "reactions in": "a robot is told of none", "reactions out": "a robot has none",
	})
}

func world(t *testing.T) (*channeltest.World, *platform) {
	w := channeltest.New(t, Platform(), start).Start()
	return w, w.StandIn.(*platform)
}

func find(w *channeltest.World, text string) channeltest.Post {
	return w.Find(0, text, func(p channeltest.Post) bool { return strings.Contains(p.Text, text) })
}

func TestSpeechMixedMessagesAndFileNamesAreRead(t *testing.T) {
	w, p := world(t)
	p.write(channeltest.Said{N: 50}, "voice", fields{"content": "明天\x01下雨吗"})
	find(w, "明天 下雨吗")
	broken := p.media("a.png", []byte("picture"))
	broken["aeskey"] = "c2hvcnQ="
	p.write(channeltest.Said{N: 51}, "mixed", fields{"msg_item": []fields{{"msgtype": "text", "text": fields{"content": "look"}}, {"msgtype": "image", "image": broken}}})
	w.Equal("the loss is told", strings.Contains(find(w, "look").Text, "cannot be decrypted"), true)
	p.write(channeltest.Said{N: 52}, "file", p.media("报告.txt", []byte("words")))
	w.Await("the file, by its name", func() bool {
		saved, _ := filepath.Glob(filepath.Join(agent.Agents{Home: w.Home}.Workspace(agent.Default, people.OwnerID), "attachments", "*", "报告.txt"))
		return len(saved) == 1
	})
}

func TestALargeFileGoesInChunks(t *testing.T) {
	w, _ := world(t)
	data, workspace := bytes.Repeat([]byte("0123456"), 200_000), agent.Agents{Home: w.Home}.Workspace(agent.Default, people.OwnerID)
	w.Must(os.MkdirAll(workspace, 0o700))
	w.Must(os.WriteFile(filepath.Join(workspace, "large.bin"), data, 0o600))
	w.Script("send", llmtest.Calling("message", `{"files":["large.bin"]}`))
	w.Say(channeltest.Said{Text: "send"})
	w.Find(0, "the whole file", func(p channeltest.Post) bool { return bytes.Equal(p.Data, data) })
}

func TestAChatThatTakesOnlyRepliesWaitsForAMessage(t *testing.T) {
	w, p := world(t)
	p.repliesOnly.Store(true)
	w.Say(channeltest.Said{Press: "/help"}) // an event, which cannot be replied to
	w.Await("it to be held", func() bool { return w.State().GivenUp == 1 })
	w.Equal("it says why", strings.Contains(w.State().Undelivered[0].Problem, "600039"), true)
	w.Ask(channeltest.Said{Text: "hello"}, "hello")
	find(w, "Start afresh")
}

func TestASecondProgramIsExplained(t *testing.T) {
	w, p := world(t)
	other, err := Platform().New(p.Config(), channel.Notes{}).(*bot).subscribe(t.Context(), func([]byte, func()) {})
	w.Must(err)
	<-other.ended // once the first has come back
	other.close()
	w.Equal("it says why", strings.Contains(w.State().LastError, "another program"), true)
	w.Ask(channeltest.Said{Text: "hello"}, "hello")
}

func TestThePaceKeepsToTheRates(t *testing.T) {
	if l := new(bot).Limits(channel.Address{}); !l.Strict || l.Burst+int(time.Minute/l.Pace) > 30 || l.Burst+int(time.Hour/l.Pace) > 1000 {
		t.Fatal(l)
	}
}
