package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/audit/forward"
	"github.com/decklog/decklog/internal/test/testenv"
)

// testImagesReachSlack runs the command of the manual's first example.
func (r *actorsRig) testImagesReachSlack(t *testing.T) {
	messages := make(chan string, 16)
	slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var message struct{ Text string }
		err := json.NewDecoder(request.Body).Decode(&message)
		if err != nil || message.Text == "" || request.Header.Get("Content-Type") != "application/json" {
			http.Error(w, "invalid_payload", http.StatusBadRequest)
			return
		}
		messages <- message.Text
	}))
	t.Cleanup(slack.Close)
	forwarder := testenv.StartDecklog(t, "forward", "deploy", "--field", "spec.template.spec.containers[*].image", "--change", "updated",
		"--template", "slack", "--name", "images", "--to", slack.URL, "--nats-url", r.nats.URL, "--cluster-name", "webhook")
	forwarder.AwaitOutput(t, "from now on")
	for _, command := range []string{
		"create deployment shop --image=shop:1", "scale deployment shop --replicas=3", "set image deployment/shop shop=shop:2",
		"label deployment shop tier=front", "create configmap image --from-literal=image=x", "set image deployment/shop shop=shop:3",
	} {
		r.plane.Kubectl(t, "", append(strings.Fields(command), "-n", r.namespace, "--as=dana", "--as-group=people")...)
	}
	for _, images := range []string{"shop:1 → shop:2", "shop:2 → shop:3"} {
		select {
		case text := <-messages:
			if !strings.Contains(text, "/deployments.apps/shop updated by dana\n• spec.template.spec.containers[shop].image: "+images) {
				t.Errorf("want %s, got: %s", images, text)
			}
			t.Log(text)
		case <-time.After(testenv.Patience):
			t.Fatalf("no message about %s", images)
		}
	}
}

func (r *actorsRig) testNoSecretIsForwarded(t *testing.T) {
	values := []string{"the-old-password", "the-new-password"}
	for _, value := range values {
		secret := `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"rotated"},"stringData":{"password":"` + value + `"}}`
		r.plane.Kubectl(t, secret, "apply", "-n", r.namespace, "-f", "-")
	}
	for _, template := range forward.ShippedTemplates() {
		var bodies string
		testenv.Eventually(t, func() error {
			bodies = r.decklog(t, "file", "forward", "secret/rotated", "--dry-run", "--payload", "change", "--template", template)
			if !strings.Contains(bodies, "data.password") {
				return fmt.Errorf("%s shows no change: %s", template, bodies)
			}
			return nil
		})
		for _, value := range values {
			if strings.Contains(bodies, value) || strings.Contains(bodies, base64.StdEncoding.EncodeToString([]byte(value))) {
				t.Errorf("%s shows a Secret's value: %s", template, bodies)
			}
		}
	}
}
