package secret

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
)

// Seal encrypts what another package stores, so that it opens only for the same slot.
func (v *Vault) Seal(slot Slot, data []byte) (string, error) {
	aead, err := v.cipher(true)
	if err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(aead.Seal(nil, nil, data, slot.binding())), nil
}

// Unseal reverses Seal.
func (v *Vault) Unseal(slot Slot, sealed string) ([]byte, error) {
	data, damaged := base64.StdEncoding.DecodeString(sealed)
	aead, err := v.cipher(false)
	if err = errors.Join(damaged, err); err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, data, slot.binding())
}

// Digest is what is stored of a long random secret: enough to know it again, and no more.
func Digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }
