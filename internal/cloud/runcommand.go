package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/rotatord/rotatord/internal/clock"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// Limits of Run Command.
const (
	maxComment          = 100
	minDeliverySeconds  = 30
	minExecutionSeconds = 5
	maxExecutionSeconds = 48 * 60 * 60
)

const (
	firstPoll     = 100 * time.Millisecond
	maxPoll       = 2 * time.Second
	cancelTimeout = 5 * time.Second
)

// RunCommand runs shell commands on a Linux instance through SSM, in one shell
// and up to the first that fails. Env holds NAME=value entries. The output,
// which SSM cuts short, is returned with a failure too.
func (c *Client) RunCommand(ctx context.Context, instanceID, comment string, env, commands []string, timeout time.Duration) (output string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()

	// The agent ends the script by itself, should rotatord not live to cancel it.
	seconds := int32(min(max(math.Ceil(timeout.Seconds()), minExecutionSeconds), maxExecutionSeconds))
	id, err := c.send(ctx, &ssm.SendCommandInput{
		DocumentName:   aws.String("AWS-RunShellScript"),
		InstanceIds:    []string{instanceID},
		Comment:        aws.String(clip(comment, maxComment)),
		TimeoutSeconds: aws.Int32(max(seconds, minDeliverySeconds)),
		Parameters: map[string][]string{
			"commands":         script(env, commands),
			"executionTimeout": {strconv.Itoa(int(seconds))},
		},
	})
	if err != nil {
		return "", fmt.Errorf("sending a command to %s: %w", instanceID, err)
	}

	result, err := c.await(ctx, id, instanceID)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if cancelErr := c.cancelCommand(ctx, id); cancelErr != nil {
			err = fmt.Errorf("%w; it may still run, as cancelling it failed: %w", err, cancelErr)
		}
		return "", fmt.Errorf("SSM command %s on %s: %w", id, instanceID, err)
	}
	output = aws.ToString(result.StandardOutputContent) + aws.ToString(result.StandardErrorContent)
	switch {
	case result.Status == types.CommandInvocationStatusSuccess:
		return output, nil
	case result.Status == types.CommandInvocationStatusFailed && result.ResponseCode > 0:
		return output, port.Exited(int(result.ResponseCode), fmt.Errorf("SSM command %s on %s: exit status %d", id, instanceID, result.ResponseCode))
	}
	ending := cmp.Or(aws.ToString(result.StatusDetails), string(result.Status))
	if err = fmt.Errorf("SSM command %s on %s ended as %s", id, instanceID, ending); ending != "ExecutionTimedOut" {
		err = port.NotRunError{Err: err} // it was not delivered, or somebody cancelled it
	}
	return output, err
}

var errNoAgent = errors.New("its SSM agent is not registered; check that the instance runs the agent and has a role that allows it")

// send waits for the agent, which registers some time after a new instance runs.
func (c *Client) send(ctx context.Context, in *ssm.SendCommandInput) (id string, err error) {
	atMostOnce := func(o *ssm.Options) {
		if r, ok := o.Retryer.(aws.RetryerV2); ok {
			o.Retryer = onlyUndone{r}
		}
	}
	for wait := firstPoll; ; wait = min(2*wait, maxPoll) {
		out, err := c.ssm().SendCommand(ctx, in, atMostOnce)
		switch {
		case err == nil && out.Command == nil:
			return "", errors.New("SSM answered without a command id")
		case err == nil:
			return aws.ToString(out.Command.CommandId), nil
		case !hasCode(err, "InvalidInstanceId"):
			return "", port.NotRunError{Err: err}
		case clock.Sleep(ctx, wait) != nil:
			return "", port.NotRunError{Err: fmt.Errorf("%w: %w", context.Cause(ctx), errNoAgent)}
		}
	}
}

func (c *Client) await(ctx context.Context, id, instanceID string) (*ssm.GetCommandInvocationOutput, error) {
	for wait := firstPoll; ; wait = min(2*wait, maxPoll) {
		if err := clock.Sleep(ctx, wait); err != nil {
			return nil, err
		}
		out, err := c.ssm().GetCommandInvocation(ctx, &ssm.GetCommandInvocationInput{CommandId: &id, InstanceId: &instanceID})
		if hasCode(err, "InvocationDoesNotExist") {
			continue // it appears a moment after the command was sent
		}
		if err != nil {
			return nil, port.NotRunError{Err: err}
		}
		switch out.Status {
		case types.CommandInvocationStatusSuccess, types.CommandInvocationStatusFailed,
			types.CommandInvocationStatusTimedOut, types.CommandInvocationStatusCancelled:
			return out, nil
		}
	}
}

// cancelCommand keeps a command that was given up from running later, when the
// member may be back in service.
func (c *Client) cancelCommand(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	_, err := c.ssm().CancelCommand(ctx, &ssm.CancelCommandInput{CommandId: &id})
	return err
}
