package source

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// Credentials names what a provider block signs in with: its argument or nested
// block, and the value. The provider is written as a state has it.
func (v *Values) Credentials(provider string) (kind, value string) {
	module, name, _ := strings.Cut(provider, `provider["`)
	_, alias, _ := strings.Cut(name, `"]`)
	at := &Instance{values: v, block: &Block{Module: v.root}}
	for call := range strings.SplitSeq(strings.TrimSuffix(module, "."), ".") {
		if c := at.block.Module.Calls[call]; c != nil && c.Child != nil {
			at = at.inside(c, cty.DynamicVal)
		}
	}
	block := at.block.Module.providers["aws"+WithoutKeys(alias)]
	if block == nil {
		return "", ""
	}
	for _, kind := range []string{"assume_role", "assume_role_with_web_identity"} {
		if roles := block.Blocks(kind); len(roles) > 0 {
			return kind, strings.Join(at.texts(roles[0], "role_arn"), "")
		}
	}
	for _, kind := range []string{"access_key", "profile", "shared_credentials_files"} {
		if value := strings.Join(at.texts(block, kind), ""); value != "" {
			return kind, value
		}
	}
	return "", ""
}
