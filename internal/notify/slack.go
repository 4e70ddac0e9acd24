package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/rotatord/rotatord/internal/clock"
	"github.com/rotatord/rotatord/internal/config"
)

const (
	requestTimeout = 10 * time.Second
	attempts       = 6
	firstRetry     = 2 * time.Second
	// longestRetry bounds a Retry-After, since every other post waits behind it.
	longestRetry = 10 * time.Minute
)

// message is where a post has landed.
type message struct {
	Channel string `json:"channel"` // the id, which an update needs
	TS      string `json:"ts"`
}

// slackClient calls Slack, tries again where that can help, and keeps the secret
// out of its errors.
type slackClient struct {
	settings config.Slack
	http     *http.Client
	sleep    func(context.Context, time.Duration) error
}

func newSlackClient(settings config.Slack) *slackClient {
	return &slackClient{settings: settings, http: &http.Client{Timeout: requestTimeout}, sleep: clock.Sleep}
}

// threaded reports whether there is a bot token, with which messages can be updated.
func (c *slackClient) threaded() bool { return c.settings.TokenFile != "" }

func (c *slackClient) webhook(ctx context.Context, text string) error {
	return c.try(ctx, func(address string) error {
		if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			return fmt.Errorf("%s does not hold a webhook's URL", c.settings.WebhookURLFile)
		}
		return slack.PostWebhookCustomHTTPContext(ctx, address, c.http,
			&slack.WebhookMessage{Text: text, UnfurlLinks: new(false), UnfurlMedia: new(false)})
	})
}

func (c *slackClient) post(ctx context.Context, text string) (message, error) {
	return c.send(ctx, c.settings.Channel, text)
}

func (c *slackClient) reply(ctx context.Context, to message, text string, broadcast bool) error {
	options := []slack.MsgOption{slack.MsgOptionTS(to.TS)}
	if broadcast {
		options = append(options, slack.MsgOptionBroadcast())
	}
	_, err := c.send(ctx, to.Channel, text, options...)
	return err
}

func (c *slackClient) send(ctx context.Context, channel, text string, options ...slack.MsgOption) (m message, err error) {
	options = append(options, slack.MsgOptionText(text, false), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())
	err = c.try(ctx, func(token string) (err error) {
		m.Channel, m.TS, err = c.api(token).PostMessageContext(ctx, channel, options...)
		return err
	})
	return m, err
}

func (c *slackClient) update(ctx context.Context, m message, text string) error {
	return c.try(ctx, func(token string) error {
		// Unlike a post, an update is parsed as if typed unless it says otherwise.
		_, _, _, err := c.api(token).UpdateMessageContext(ctx, m.Channel, m.TS, slack.MsgOptionText(text, false), slack.MsgOptionParse(false))
		return err
	})
}

func (c *slackClient) api(token string) *slack.Client {
	base := strings.TrimSuffix(cmp.Or(c.settings.APIURL, slack.APIURL), "/") + "/"
	return slack.New(token, slack.OptionHTTPClient(c.http), slack.OptionAPIURL(base))
}

func (c *slackClient) try(ctx context.Context, call func(secret string) error) error {
	secret, err := c.secret()
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		err := call(secret)
		if err == nil {
			return nil
		}
		wait, again := retryAfter(err, firstRetry<<(attempt-1))
		if !again || attempt == attempts || c.sleep(ctx, wait) != nil {
			return redact(err, secret)
		}
	}
}

func (c *slackClient) secret() (string, error) {
	path := cmp.Or(c.settings.TokenFile, c.settings.WebhookURLFile)
	line, err := config.ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("reading the Slack secret: %w", err)
	}
	words := strings.Fields(line)
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold the Slack secret and nothing else", path)
	}
	return words[0], nil
}

func retryAfter(err error, backoff time.Duration) (wait time.Duration, again bool) {
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return min(limited.RetryAfter, longestRetry), true
	}
	if status, ok := errors.AsType[slack.StatusCodeError](err); ok {
		return backoff, status.Code >= http.StatusInternalServerError || status.Code == http.StatusTooManyRequests
	}
	if refusal, ok := errors.AsType[slack.SlackErrorResponse](err); ok {
		return backoff, slices.Contains([]string{
			"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout",
		}, refusal.Err)
	}
	_, network := errors.AsType[*url.Error](err)
	return backoff, network
}

// refusal is Slack's code for an answer of ok:false.
type refusal string

func (r refusal) Error() string { return "Slack answers " + string(r) }

// gone reports whether a message can no longer be updated.
func gone(err error) bool {
	code, _ := errors.AsType[refusal](err)
	return slices.Contains([]refusal{"message_not_found", "cant_update_message", "edit_window_closed", "channel_not_found", "is_archived"}, code)
}

// redact returns a new error, as the old one's chain may hold the secret.
func redact(err error, secret string) error {
	hide := func(s string) string { return strings.ReplaceAll(s, secret, "[secret]") }
	if answer, ok := errors.AsType[slack.SlackErrorResponse](err); ok {
		return refusal(hide(answer.Err))
	}
	if transport, ok := errors.AsType[*url.Error](err); ok {
		err = transport.Err // Its own text quotes the URL, maybe spelt another way.
	}
	return errors.New(hide(err.Error()))
}
