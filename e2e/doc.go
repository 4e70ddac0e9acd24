// Package e2e tests the built rotatord with real Terraform and the real AWS
// provider, against the lab's emulated cloud. docs/development.md tells how to add a test.
package e2e
