package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
)

// terraformProfile has no credentials. Selecting it keeps those of the default
// profile from outranking the endpoint, while a backend or a provider that
// names a profile of the user's still finds it.
const terraformProfile = "rotatord-terraform"

var (
	sectionLine = regexp.MustCompile(`^\s*\[\s*(?:profile\s+)?"?([^\]"]*?)"?\s*\]`)
	// secretLine also matches keys that are commented out.
	secretLine = regexp.MustCompile(`(?i)aws_(access_key_id|secret_access_key|session_token|security_token)`)
	// connectionLine matches the settings that say how to reach AWS, not as whom.
	connectionLine = regexp.MustCompile(`(?i)^\s*(endpoint_url|services|ignore_configured_endpoint_urls|ca_bundle|` +
		`use_fips_endpoint|use_dualstack_endpoint|sts_regional_endpoints|retry_mode|max_attempts)\s*[=:]`)
)

// writeProfiles writes a temporary AWS config file for Terraform, and returns its path.
func writeProfiles(profile, region string) (string, error) {
	own, err := os.ReadFile(cmp.Or(os.Getenv("AWS_CONFIG_FILE"), awsconfig.DefaultSharedConfigFilename()))
	// The SDK, too, does without a file in a home that it may not enter.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return "", err
	}
	profile = cmp.Or(profile, os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"), "default")

	file, err := os.CreateTemp("", "rotatord-aws-config-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(withTerraformProfile(string(own), profile, region))
	if err := errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// withTerraformProfile returns a config file without the keys that it may hold,
// and with terraformProfile added, which reaches AWS the way that like does.
func withTerraformProfile(file, like, region string) string {
	var kept, inherited strings.Builder
	var section string
	for line := range strings.Lines(file) {
		if secretLine.MatchString(line) {
			continue
		}
		kept.WriteString(line)
		if header := sectionLine.FindStringSubmatch(line); header != nil {
			section = header[1]
		} else if section == like && connectionLine.MatchString(line) {
			inherited.WriteString(strings.TrimSpace(line) + "\n")
		}
	}
	return fmt.Sprintf("%s\n[profile %s]\nregion = %s\n%s", &kept, terraformProfile, region, &inherited)
}
