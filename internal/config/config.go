// Package config reads rotatord's settings. Load returns them checked, with
// every default filled in and every path absolute.
package config

import (
	"time"

	"github.com/rotatord/rotatord/internal/guard"
)

// Config is one settings file.
type Config struct {
	Path          string // the file itself
	Dir           string // its folder, where checks and hooks run
	StateDir      string
	MetricsListen string // empty: off
	MaxParallel   int    // fleets that the daemon rotates at once
	Slack         *Slack
	Store         *S3Store // nil: files in StateDir
	Fleets        []Fleet
}

// Slack holds either WebhookURLFile, or TokenFile and Channel.
type Slack struct {
	WebhookURLFile string
	TokenFile      string
	Channel        string
	APIURL         string // empty: Slack's own
}

// S3Store keeps journals and leases where several hosts can share them.
type S3Store struct {
	Bucket       string
	Prefix       string
	UsePathStyle bool
	Lease        time.Duration
	AWS          AWS
	// Encrypt asks for server-side encryption: under KMSKeyID, or else under S3's own key.
	Encrypt  bool
	KMSKeyID string
}

// Fleet is a set of members that are rotated together.
type Fleet struct {
	Name      string
	Accept    guard.Accepted
	Schedule  *Schedule // nil: on demand only
	Calendar  Calendar
	AWS       AWS
	Terraform Terraform
	TFVars    TFVars
	Image     Image
	Service   *Service // nil: rotatord knows only what the checks say
	Rollout   Rollout
	Health    Health
	Hooks     []Hook // in file order
	Git       *Git
}

// AWS selects an account and a region. Empty fields leave it to the SDK's chain.
type AWS struct {
	Region  string
	Profile string
	RoleARN string
}

// Terraform says where a fleet is declared and how to run Terraform there.
type Terraform struct {
	Dir          string
	Instances    []string // address patterns
	Binary       string   // empty: terraform if on PATH, else tofu
	Workspace    string
	VarFiles     []string
	AllowChanges []string // address patterns
	// DisposableDevices may be lost with an instance: device names, or "instance-store".
	DisposableDevices []string
	// ApplyTimeout bounds one apply; the provider retries a launch for up to an hour.
	ApplyTimeout time.Duration
	// PlanTimeout bounds each of the other commands.
	PlanTimeout time.Duration
}

// The deadlines of Terraform's commands, unless the settings give others.
const (
	DefaultApplyTimeout = 20 * time.Minute
	DefaultPlanTimeout  = 30 * time.Minute
)

// TFVars names the file and the two variables that rotatord edits.
type TFVars struct {
	File string
	New  string // a name, or a path into a map: "ami.prod"
	Old  string // empty: the fleet has one variable and relies on ignore_changes
}

// Image says where new AMIs come from: SSMParameter, or Owners with Name and Tags.
type Image struct {
	SSMParameter string
	Owners       []string
	Name         string
	Tags         map[string]string
	MinAge       time.Duration
	Deny         []string // AMI ids
}

// Strategy is how a batch gets its new instances.
type Strategy string

const (
	Replace Strategy = "replace"
	Surge   Strategy = "surge"
)

// OnRetirement is what the daemon does about a member whose host EC2 is going to retire.
type OnRetirement string

const (
	WarnOfRetirement OnRetirement = "warn"
	ReplaceRetiring  OnRetirement = "replace"
)

// OnFailure is what happens to a batch that fails.
type OnFailure string

const (
	RollBack OnFailure = "rollback"
	Halt     OnFailure = "halt"
)

// Approval is the point at which a rotation waits for a person.
type Approval string

const (
	ApproveNever  Approval = "none"
	ApproveStart  Approval = "start"
	ApproveCanary Approval = "canary"
	ApproveLeader Approval = "leader"
)

// Rollout is the pace and the caution of a rotation.
type Rollout struct {
	Strategy      Strategy
	Canary        int // 0: the first batch is as large as any other
	BatchSize     BatchSize
	Bake          time.Duration
	Snapshot      bool
	KeepSnapshots int // sets for each member
	OnFailure     OnFailure
	Approval      Approval
	OnRetirement  OnRetirement
	Skip          []string // keys that stay pinned
	Last          []string // keys that go last
	LastCommand   []string // prints more of them, one a line
}

// BatchSize is a count of members, or a percentage of the fleet.
type BatchSize struct {
	N       int
	Percent bool
}

// Of returns the batch size for a fleet. A percentage rounds down, because
// quorums break on the member too many, but never to zero.
func (b BatchSize) Of(members int) int {
	if b.Percent {
		return max(1, members*b.N/100)
	}
	return b.N
}

// Health says when a member counts as serving.
type Health struct {
	Timeout  time.Duration
	Interval time.Duration
	Passes   int // in a row
	Checks   []Check
	// Gates say whether the cluster can spare a member, and nothing of its health.
	Gates []Check
	// IgnoreTargetGroups names groups in which a sound member may be unhealthy, such as a leader's.
	IgnoreTargetGroups []string
}

// Check has exactly one of HTTP, TCP, Command and SSM.
type Check struct {
	Name    string
	HTTP    Template
	TCP     Template
	Command []string // a program and its arguments
	SSM     []string // shell lines, run on the member
	Timeout time.Duration

	// The rest goes only with HTTP.
	Headers     map[string]string // by canonical name
	HeaderFiles map[string]string // files that hold the values of more headers
	TLS         *TLS
	Condition   Condition
}

// HookPoint is a moment in a run or in a batch at which hooks run.
type HookPoint string

const (
	BeforeRotation HookPoint = "before_rotation"
	AfterRotation  HookPoint = "after_rotation"

	BeforeStop   HookPoint = "before_stop"
	AfterAttach  HookPoint = "after_attach"
	AfterHealthy HookPoint = "after_healthy"
)

// Hook has exactly one of Command and SSM.
type Hook struct {
	Point   HookPoint
	Command []string
	SSM     []string
	Timeout time.Duration
}

// Git publishes every tfvars change to a remote branch.
type Git struct {
	Remote string
	Branch string
	// Review proposes the change on a branch of its own, and waits for the merge.
	Review bool
}
