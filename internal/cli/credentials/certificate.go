package credentials

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/keyutil"
)

// certificateYears is long because nothing renews the certificate.
const certificateYears = 10

// Certificate makes a self-signed serving certificate, tls.crt and tls.key, for
// DNS names and IP addresses. One that is there and does not serve them all is
// an error, since an API server's audit configuration may trust it.
func Certificate(hosts []string) Maker {
	return func(present Entries) (Entries, error) {
		certificate, key := present[corev1.TLSCertKey], present[corev1.TLSPrivateKeyKey]
		if len(certificate)+len(key) == 0 {
			return selfSigned(hosts)
		}
		if err := checkCertificate(certificate, key, hosts); err != nil {
			return nil, fmt.Errorf("its certificate cannot be used: %w; delete the Secret to have a new one made", err)
		}
		return nil, nil
	}
}

func checkCertificate(certificate, key []byte, hosts []string) error {
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return fmt.Errorf("it expired on %s", pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	for _, host := range hosts {
		if err := pair.Leaf.VerifyHostname(host); err != nil {
			return err
		}
	}
	return nil
}

func selfSigned(hosts []string) (Entries, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "decklog"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(certificateYears, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Entries{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		corev1.TLSPrivateKeyKey: keyPEM,
	}, err
}

// admissionWebhook is the name of decklog's entry in a ValidatingWebhookConfiguration.
const admissionWebhook = "actors.decklog.io"

// Trust makes the API server trust a certificate when it calls decklog's
// admission webhook. It changes no other webhook.
func Trust(ctx context.Context, client dynamic.Interface, configuration string, certificate []byte) error {
	patch := fmt.Appendf(nil, `[
		{"op": "test", "path": "/webhooks/0/name", "value": %q},
		{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}
	]`, admissionWebhook, base64.StdEncoding.EncodeToString(certificate))
	resource := schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"}
	if _, err := client.Resource(resource).Patch(ctx, configuration, types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("cannot set the CA of ValidatingWebhookConfiguration %s: %w; it must exist, and its first webhook must be %s",
			configuration, err, admissionWebhook)
	}
	return nil
}
