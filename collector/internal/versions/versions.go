// Package versions compares the resourceVersions of one kind.
package versions

import "k8s.io/apimachinery/pkg/util/resourceversion"

// After reports whether resourceVersion a is known to be later than b, of the
// same kind. Aggregated APIs may use versions that are not numbers, and have no order.
func After(a, b string) bool { return Compare(a, b) > 0 }

// Compare sorts resourceVersions that are [Ordered].
func Compare(a, b string) int {
	order, _ := resourceversion.CompareResourceVersion(a, b)
	return order
}

// Reached reports whether resourceVersion a is known to be b or later.
func Reached(a, b string) bool { return a == b || After(a, b) }

// Ordered reports whether a resourceVersion can be compared with others.
func Ordered(version string) bool {
	_, err := resourceversion.CompareResourceVersion(version, version)
	return err == nil
}
