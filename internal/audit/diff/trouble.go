package diff

import (
	"slices"
	"strconv"
	"strings"

	"github.com/decklog/decklog/internal/core/manifest"
)

// Trouble is what a Pod's status says has gone wrong. Its reasons are such as OOMKilled or CrashLoopBackOff.
type Trouble struct {
	// Now says why the Pod or its containers are not running, and Earlier why containers that were restarted had ended.
	Now, Earlier []string
	Restarts     int
}

// TroubleOf picks out of a Pod's manifest the failures and restart counts that [Fields] puts first.
func TroubleOf(pod []byte) (trouble Trouble) {
	expected := []string{"ContainerCreating", "PodInitializing", "Completed"}
	if manifest.Field(pod, "metadata", "deletionTimestamp") != nil {
		// That is how a container ends when it is told to stop.
		expected = append(expected, "Error", "ContainerStatusUnknown")
	}
	status, err := checked(manifest.Field(pod, "status"))
	if err != nil || status == nil {
		return trouble
	}
	for _, leaf := range (Field{Path: "status", After: status}).Leaves() {
		switch leaf.importance() {
		case restarts:
			count, _ := strconv.Atoi(string(leaf.After))
			trouble.Restarts += count
		case failure:
			reasons := &trouble.Now
			if strings.Contains(leaf.Path, ".lastState.") {
				reasons = &trouble.Earlier
			}
			if reason := manifest.Text(leaf.After); reason != "" && !slices.Contains(expected, reason) && !slices.Contains(*reasons, reason) {
				*reasons = append(*reasons, reason)
			}
		default:
		}
	}
	return trouble
}
