package resource

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

// This file is the one retry policy. An action retries for retryWindow; a wait, for as long as its context lasts.
const (
	retryWindow = 2 * time.Minute
	fewRetries  = 4
	firstDelay  = 100 * time.Millisecond
	lastDelay   = 2 * time.Second
	// A server that has just started answers 403 and 404 until it has loaded its roles and CRDs.
	restartWindow = 10 * time.Second
)

type outlook int

const (
	permanent outlook = iota
	doubtful          // often permanent, so worth only a few tries
	passing
)

func (e *Error) outlook() outlook {
	switch e.Code {
	case 0:
		_, badCertificate := errors.AsType[*tls.CertificateVerificationError](e.cause)
		switch text := e.cause.Error(); {
		case badCertificate, strings.Contains(text, "HTTP response to HTTPS client"):
			return permanent
		case strings.Contains(text, "getting credentials"), strings.Contains(text, "token file"):
			return doubtful
		}
		return passing
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return passing
	case http.StatusInternalServerError, http.StatusUnauthorized, http.StatusGone:
		return doubtful
	}
	// The quota controller is behind, or two requests raced for one quota.
	if strings.Contains(e.message, "status unknown for quota") || strings.Contains(e.message, "fulfilled on resourcequotas") {
		return doubtful
	}
	return permanent
}

// Unreachable tells a cluster that gave no usable answer from one that refused.
func (e *Error) Unreachable() bool { return e.Code == 0 || e.MayPass() }

// MayPass reports an outage, which a wait would ride out.
func (e *Error) MayPass() bool { return e.outlook() == passing }

func (c *Cluster) justRestarted() bool {
	return time.Since(time.Unix(0, c.lastRefused.Load())) < restartWindow
}

// outlook is the error's own, except for answers that a restarting server gives in error.
func (c *Cluster) outlook(e *Error) outlook {
	kindUnknown := e.Code == http.StatusNotFound && (e.reason == "" || strings.Contains(e.message, "could not find the requested resource"))
	if (e.LacksPermission() || kindUnknown) && c.justRestarted() {
		return passing
	}
	return e.outlook()
}

// backoff is a delay that grows from firstDelay to lastDelay.
type backoff struct{ delay time.Duration }

// pause sleeps for the next delay, or longer if the server asked for that. It reports false if ctx ended.
func (b *backoff) pause(ctx context.Context, after *Error) bool {
	b.delay = min(max(b.delay*3/2, firstDelay), lastDelay)
	delay := b.delay - rand.N(b.delay/10) // so that many waits do not return in step
	if after != nil {
		delay = max(delay, min(after.retryAfter, retryWindow))
	}
	return sleep(ctx, delay)
}

func sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}

// Repeat gives a call into a pod that is safe to repeat the few more tries of a doubtful request.
func Repeat(ctx context.Context, try func() error) error {
	var wait backoff
	for doubts := 0; ; doubts++ {
		began := time.Now()
		err := try()
		if time.Since(began) > retryWindow { // it worked for a long time before it broke
			doubts = 0
		}
		if err == nil || isForbidden(err) || doubts == fewRetries || !wait.pause(ctx, nil) {
			return err
		}
	}
}

// do makes a request with an action's patience. The error is an *Error or an *Interrupted.
func (c *Client) do(ctx context.Context, r request) (reply, error) {
	var (
		wait      backoff
		last      *Error
		doubts    int
		ambiguous bool
	)
	for began := time.Now(); ; {
		answer, failure := c.try(ctx, r)
		if failure == nil {
			return answer, nil
		}
		ambiguous = ambiguous || failure.Ambiguous
		if ctx.Err() != nil {
			break
		}
		last, failure.Ambiguous = failure, ambiguous
		outlook := c.outlook(failure)
		if outlook == doubtful {
			doubts++
		}
		if r.once && ambiguous {
			failure.hint = "it may have taken effect, and repeating it could do so twice, so it was not sent again"
			return reply{}, failure
		}
		if outlook == permanent || doubts > fewRetries || time.Since(began) > retryWindow {
			return reply{}, failure
		}
		c.log.Warnf("%s; trying again", oneLine(failure))
		if !wait.pause(ctx, failure) {
			break
		}
	}
	interrupted := &Interrupted{While: "trying to " + r.String(), Ambiguous: ambiguous}
	if last != nil {
		interrupted.While += "; before that, " + last.Error()
	}
	return reply{}, interrupted
}
