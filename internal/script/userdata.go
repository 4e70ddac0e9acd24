package script

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"regexp"
	"strings"
)

var (
	mimeHeader = regexp.MustCompile(`(?i)^(content-[\w-]+|mime-version|from)[: ]`)
	jinjaLine  = regexp.MustCompile(`(?i)^## *template: *jinja`)
	jinjaValue = regexp.MustCompile(`\{\{.*?\}\}`)
	jinjaTag   = regexp.MustCompile(`\{%.*?%\}|\{#.*?#\}`)
)

// decode takes off one layer of gzip or base64, and returns nothing if there is none.
func (j *judge) decode(data string) string {
	if unzipped, err := gzip.NewReader(strings.NewReader(data)); err == nil {
		return j.readAll(unzipped)
	}
	if plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(data), "=")); err == nil {
		return string(plain)
	}
	return ""
}

// readAll returns what comes before an error, which is better judged than dropped.
func (j *judge) readAll(r io.Reader) string {
	data, _ := io.ReadAll(io.LimitReader(r, maxText+1))
	j.unread = j.unread || len(data) > maxText
	j.spend(len(data))
	return string(data)
}

// userData follows data, or a part of it with a MIME type.
func (j *judge) userData(data, mediaType string, s state) {
	defer j.deeper()()
	if j.unread = j.unread || len(data) > maxText; !j.spend(stepWork + len(data)) {
		return
	}
	if plain := j.decode(data); plain != "" {
		j.userData(plain, mediaType, s)
		return
	}
	data = strings.TrimPrefix(data, "\ufeff")
	if jinjaLine.MatchString(data) {
		if jinjaTag.MatchString(data) {
			s.reach = maybe
		}
		_, data, _ = strings.Cut(data, "\n")
		data = "\n" + jinjaTag.ReplaceAllString(jinjaValue.ReplaceAllString(data, Hole), "")
	}
	switch start := strings.TrimSpace(data); {
	case strings.HasPrefix(start, "#cloud-config"), mediaType == "text/cloud-config" && !strings.HasPrefix(start, "#!"):
		j.cloudConfig(data, s)
	case mimeHeader.MatchString(start):
		if message, err := mail.ReadMessage(strings.NewReader(start)); err == nil {
			j.part(message.Header.Get, message.Body, s)
		} else {
			j.skim(stream{text: data}, s)
		}
	default:
		j.child(stream{text: data}, nil, s)
	}
}

func (j *judge) part(header func(string) string, body io.Reader, s state) {
	defer j.deeper()()
	if strings.EqualFold(header("Content-Transfer-Encoding"), "quoted-printable") {
		body = quotedprintable.NewReader(body)
	}
	content := j.readAll(body)
	mediaType, parameters, _ := mime.ParseMediaType(cmp.Or(header("Content-Type"), "text/plain"))
	if !strings.HasPrefix(mediaType, "multipart/") {
		j.userData(content, mediaType, s) // which knows base64 when it sees it
		return
	}
	parts := multipart.NewReader(strings.NewReader(content), parameters["boundary"])
	for read := false; j.spend(stepWork); read = true {
		next, err := parts.NextRawPart()
		if err != nil {
			if !read {
				j.skim(stream{text: content}, s)
			}
			return
		}
		j.part(next.Header.Get, next, s)
	}
}
