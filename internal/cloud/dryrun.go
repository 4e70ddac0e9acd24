package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/inventory"
)

var _ dryrun.Cloud = (*Client)(nil)

// DryRun asks EC2 whether it would allow a call.
func (c *Client) DryRun(ctx context.Context, call dryrun.Call) (dryrun.Answer, error) {
	var err error
	switch api, dry, ids, v := c.ec2(), aws.Bool(true), call.Instances, call.Volume; call.Action {
	case dryrun.Start:
		_, err = api.StartInstances(ctx, &ec2.StartInstancesInput{DryRun: dry, InstanceIds: ids})
	case dryrun.Monitor:
		_, err = api.MonitorInstances(ctx, &ec2.MonitorInstancesInput{DryRun: dry, InstanceIds: ids})
	case dryrun.Modify:
		_, err = api.ModifyInstanceAttribute(ctx, dryModify(call))
	case dryrun.Tag:
		_, err = api.CreateTags(ctx, &ec2.CreateTagsInput{DryRun: dry, Resources: []string{v.VolumeID}, Tags: tagList(call.Tags)})
	case dryrun.Untag:
		_, err = api.DeleteTags(ctx, &ec2.DeleteTagsInput{DryRun: dry, Resources: []string{v.VolumeID}, Tags: anyKeptTag})
	case dryrun.Restore:
		var in *ec2.CreateVolumeInput
		if in, err = c.volumeInput(ctx, call.SnapshotID, v.VolumeID, "dry-run"); err != nil {
			return dryrun.Answer{}, err
		}
		in.DryRun = dry
		_, err = api.CreateVolume(ctx, in)
	case dryrun.Attach:
		_, err = api.AttachVolume(ctx, &ec2.AttachVolumeInput{DryRun: dry, VolumeId: &v.VolumeID, InstanceId: &ids[0], Device: &v.Device})
	case dryrun.Snapshot:
		in := snapshotInput(inventory.SnapshotSet{Fleet: call.Fleet, Member: call.Member, Rotation: "dry-run"}, v, call.Tags)
		in.DryRun = dry
		_, err = api.CreateSnapshot(ctx, in)
	case dryrun.Launch:
		_, err = api.RunInstances(ctx, dryLaunch(call))
	case dryrun.Stop:
		_, err = api.StopInstances(ctx, &ec2.StopInstancesInput{DryRun: dry, InstanceIds: ids})
	case dryrun.Detach:
		_, err = api.DetachVolume(ctx, &ec2.DetachVolumeInput{DryRun: dry, VolumeId: &v.VolumeID, InstanceId: &ids[0]})
	case dryrun.Terminate:
		_, err = api.TerminateInstances(ctx, &ec2.TerminateInstancesInput{DryRun: dry, InstanceIds: ids})
	default:
		err = errors.New("it has no dry run")
	}
	return answerOf("ec2:"+string(call.Action), err)
}

func dryModify(call dryrun.Call) *ec2.ModifyInstanceAttributeInput {
	in := &ec2.ModifyInstanceAttributeInput{DryRun: aws.Bool(true), InstanceId: &call.Instances[0]}
	if call.ShutdownBehavior != "" {
		in.Attribute, in.Value = types.InstanceAttributeNameInstanceInitiatedShutdownBehavior, &call.ShutdownBehavior
	} else {
		in.SourceDestCheck = &types.AttributeBooleanValue{Value: aws.Bool(false)}
	}
	return in
}

// tagsOn leaves out a specification without tags, which EC2 would reject.
func tagsOn(kind types.ResourceType, tags map[string]string) []types.TagSpecification {
	if list := tagList(tags); len(list) > 0 {
		return []types.TagSpecification{{ResourceType: kind, Tags: list}}
	}
	return nil
}

// tagList leaves out AWS's own tags, as the provider does.
func tagList(tags map[string]string) (list []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if !strings.HasPrefix(key, "aws:") {
			list = append(list, types.Tag{Key: &key, Value: aws.String(tags[key])})
		}
	}
	return list
}

// answerOf tells what AWS says of a request from trouble that any request would have met.
func answerOf(action string, err error) (dryrun.Answer, error) {
	if err == nil {
		return dryrun.Answer{}, nil
	}
	said, isAPI := errors.AsType[smithy.APIError](err)
	response, answered := errors.AsType[*awshttp.ResponseError](err)
	// A denial of the role that is assumed first comes wrapped in the error of this call.
	failed, _ := errors.AsType[*smithy.OperationError](err)
	if isAPI && answered && response.HTTPStatusCode() < http.StatusInternalServerError && !throttled(err) && !isNested(failed) &&
		!hasCode(err, "AuthFailure", "RequestExpired", "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "SignatureDoesNotMatch") {
		return dryrun.Answer{Code: said.ErrorCode(), Message: said.ErrorMessage()}, nil
	}
	return dryrun.Answer{}, fmt.Errorf("trying %s: %w", action, err)
}

func isNested(failed *smithy.OperationError) bool {
	_, nested := errors.AsType[*smithy.OperationError](failed.Err)
	return nested
}
