package wechat

import (
	"bytes"
	"cmp"
	"context"
	"crypto/aes"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// cdn keeps the files, each encrypted block by block with a key of its own. It is given no credentials.
const cdn = "https://novac2c.cdn.weixin.qq.com/c2c"

type media struct {
	Query string `json:"encrypt_query_param"`
	// Key is the bytes or their hexadecimal, in base 64.
	Key  string `json:"aes_key"`
	URL  string `json:"full_url,omitempty"`
	Type int    `json:"encrypt_type"`
}

func (b *bot) fetch(p part) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		data, err := b.api.Open().Fetch(cmp.Or(p.Media.URL, cdn+"/download?encrypted_query_param="+url.QueryEscape(p.Media.Query)))(ctx)
		if err != nil || p.Key+p.Media.Key == "" {
			return data, err
		}
		key, _ := base64.StdEncoding.DecodeString(p.Media.Key)
		if p.Key != "" || len(key) == 2*aes.BlockSize {
			key, _ = hex.DecodeString(cmp.Or(p.Key, string(key)))
		}
		block, err := aes.NewCipher(key)
		if err != nil || len(data)%aes.BlockSize != 0 {
			return remote.Unpad(nil)
		}
		for piece := range slices.Chunk(data, aes.BlockSize) {
			block.Decrypt(piece, piece)
		}
		return remote.Unpad(data)
	}
}

// Upload sends speech as a file, since a bot has no voice notes.
func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	key, padding := make([]byte, aes.BlockSize), aes.BlockSize-len(f.Data)%aes.BlockSize
	rand.Read(key)
	block, _ := aes.NewCipher(key) // it has the right length
	sealed := slices.Concat(f.Data, bytes.Repeat([]byte{byte(padding)}, padding))
	for piece := range slices.Chunk(sealed, aes.BlockSize) {
		block.Encrypt(piece, piece)
	}
	image, name := slices.Contains([]string{"image/png", "image/jpeg", "image/gif"}, f.Type), fmt.Sprintf("%x", md5.Sum(sealed))
	var place struct {
		Query string `json:"upload_param"`
		URL   string `json:"upload_full_url"`
	}
	err := b.call(ctx, "getuploadurl", fields{"filekey": name, "media_type": map[bool]int{true: 1, false: 3}[image], "to_user_id": to.Chat, "no_need_thumb": true,
		"rawsize": len(f.Data), "rawfilemd5": fmt.Sprintf("%x", md5.Sum(f.Data)), "filesize": len(sealed), "aeskey": hex.EncodeToString(key)}, &place)
	if err != nil {
		return held(err)
	}
	stored, store := media{Key: base64.StdEncoding.EncodeToString(hex.AppendEncode(nil, key)), Type: 1}, b.api.Open()
	store.Judge = func(a remote.Answer) error {
		if stored.Query = a.Header.Get("X-Encrypted-Param"); a.Status != http.StatusOK || stored.Query == "" {
			return a.Refusal(a.Header.Get("X-Error-Message"))
		}
		return nil
	}
	address := cmp.Or(strings.TrimSpace(place.URL), cdn+"/upload?"+url.Values{"encrypted_query_param": {place.Query}, "filekey": {name}}.Encode())
	if err := store.Post(ctx, address, channel.File{Type: "application/octet-stream", Data: sealed}, nil); err != nil {
		return err
	} else if image {
		return held(b.post(ctx, to, f.Key, fields{"type": imageItem, "image_item": fields{"media": stored, "mid_size": len(sealed)}}))
	}
	return held(b.post(ctx, to, f.Key, fields{"type": fileItem, "file_item": fields{"media": stored, "file_name": f.Name, "len": fmt.Sprint(len(f.Data))}}))
}
