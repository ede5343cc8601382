// Package v1alpha1 is the SecretGenerator API. `make generate` turns it into the CRD.
//
// +groupName=decklog.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// APIVersion is this package's group and version.
	APIVersion = "decklog.io/v1alpha1"
	// Kind is the only kind in it.
	Kind = "SecretGenerator"
)

// SecretGenerator makes a Secret in its own namespace, and has it copied to others.
//
// +kubebuilder:resource:shortName=secgen
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:printcolumn:name=Secret,type=string,JSONPath=`.status.secretName`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Copies,type=integer,JSONPath=`.status.copiesInSync`
// +kubebuilder:printcolumn:name=Wanted,type=integer,JSONPath=`.status.copiesWanted`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Next rotation,type=string,priority=1,JSONPath=`.status.nextRotationTime`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type SecretGenerator struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what to make, and where to copy it.
	// +optional
	Spec Spec `json:"spec,omitzero"`
	// Status is what the replicator last found.
	// +optional
	Status Status `json:"status,omitzero"`
}

// Spec is what to make, and where to copy it.
type Spec struct {
	// Secret describes the Secret that is made.
	// +optional
	Secret Secret `json:"secret,omitzero"`
	// Target chooses the namespaces that get a copy. Without it there are none.
	// +optional
	Target Target `json:"target,omitzero"`
	// Fields are the Secret's keys. With neither fields nor dockerConfig, there
	// is one key, "password", of 32 random characters.
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=100
	Fields []Field `json:"fields,omitempty"`
	// DockerConfig adds a registry login as .dockerconfigjson, and makes the
	// Secret's type kubernetes.io/dockerconfigjson.
	DockerConfig *DockerConfig `json:"dockerConfig,omitempty"`
	// Rotation says when random fields get new values. Setting the annotation
	// decklog.io/rotate to a new value rotates them at once.
	// +optional
	Rotation Rotation `json:"rotation,omitzero"`
	// DeletionPolicy says what becomes of the Secret and its copies when the
	// generator is deleted or names another Secret.
	// +kubebuilder:default=Delete
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// Secret describes the Secret that is made.
type Secret struct {
	// Name defaults to the generator's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name,omitempty"`
	// Namespace, if given, must be the generator's own.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// Type defaults to Opaque. Service-account and bootstrap tokens are refused.
	// +kubebuilder:validation:MaxLength=253
	Type string `json:"type,omitempty"`
	// Labels are put on the Secret, and so on its copies.
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are put on the Secret, and so on its copies.
	// +kubebuilder:validation:MaxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Target chooses namespaces. One that either field chooses gets a copy.
type Target struct {
	// Namespaces are names or globs, such as team-*. One that starts with ! excludes.
	// +kubebuilder:validation:MaxItems=2000
	// +kubebuilder:validation:items:MaxLength=253
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector chooses namespaces by their labels. An empty one chooses all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Field is one key of the Secret. With nothing but a key, it is random.
//
// +kubebuilder:validation:AtMostOneOf=random;value;secretKeyRef;template;sshKey;bcrypt;htpasswd
// +kubebuilder:validation:XValidation:rule="!has(self.omit) || !self.omit || has(self.value) || has(self.secretKeyRef) || has(self.template)",message="a random field, a key pair or a hash cannot be omitted: the Secret is the only place where its value is kept"
type Field struct {
	// Key is the field's name in the Secret and in templates.
	// +kubebuilder:validation:MaxLength=244
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`
	// Random makes a value once, and keeps it until it is rotated.
	Random *Random `json:"random,omitempty"`
	// Value is fixed text. Whoever can read the generator can read it.
	// +kubebuilder:validation:MaxLength=65536
	Value *string `json:"value,omitempty"`
	// SecretKeyRef takes the value from another Secret in this namespace, whose
	// annotation decklog.io/allow-generators must name this generator.
	SecretKeyRef *SecretKeyRef `json:"secretKeyRef,omitempty"`
	// Template is text in which {{ .key }} stands for another field's value.
	// +kubebuilder:validation:MaxLength=65536
	Template *string `json:"template,omitempty"`
	// SSHKey makes a key pair once, and keeps it until it is rotated. The field holds the private key.
	SSHKey *SSHKey `json:"sshKey,omitempty"`
	// Bcrypt is the hash of another field. It changes only when that field does.
	Bcrypt *Bcrypt `json:"bcrypt,omitempty"`
	// Htpasswd is a line for an htpasswd file, with the bcrypt hash of another field.
	Htpasswd *Htpasswd `json:"htpasswd,omitempty"`
	// Omit keeps the field out of the Secret. Templates can still use it.
	Omit bool `json:"omit,omitempty"`
}

// Random describes a random value. Changes take effect at the next rotation.
//
// +kubebuilder:validation:AtMostOneOf=alphabet;characters
type Random struct {
	// Length is the number of characters. The default is 32.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	Length int32 `json:"length,omitempty"`
	// Alphabet names a set of characters. The default is Alphanumeric.
	Alphabet Alphabet `json:"alphabet,omitempty"`
	// Characters spells out a set of characters, one by one.
	// +kubebuilder:validation:MinLength=2
	// +kubebuilder:validation:MaxLength=1024
	Characters string `json:"characters,omitempty"`
	// NeverRotate keeps the value through rotations, as an encryption key needs.
	NeverRotate bool `json:"neverRotate,omitempty"`
}

// Alphabet names a set of characters.
//
// +kubebuilder:validation:Enum=Alphanumeric;LowerAlphanumeric;Letters;Digits;Hex;URLSafe;Printable
type Alphabet string

// The named alphabets.
const (
	Alphanumeric      Alphabet = "Alphanumeric"
	LowerAlphanumeric Alphabet = "LowerAlphanumeric"
	Letters           Alphabet = "Letters"
	Digits            Alphabet = "Digits"
	Hex               Alphabet = "Hex"
	URLSafe           Alphabet = "URLSafe"
	Printable         Alphabet = "Printable"
)

// SSHKey describes a key pair in OpenSSH's formats, without a passphrase.
type SSHKey struct {
	// Type is Ed25519, the default, or RSA of 3,072 bits. A change takes effect at the next rotation.
	Type SSHKeyType `json:"type,omitempty"`
	// PublicKey is the key of the Secret that holds the public key. The default is
	// ssh-publickey for the field ssh-privatekey, and otherwise the field's key and .pub.
	// +kubebuilder:validation:MaxLength=244
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	PublicKey string `json:"publicKey,omitempty"`
	// NeverRotate keeps the pair through rotations.
	NeverRotate bool `json:"neverRotate,omitempty"`
}

// SSHKeyType names a signature algorithm.
//
// +kubebuilder:validation:Enum=Ed25519;RSA
type SSHKeyType string

// The types of SSH keys.
const (
	Ed25519 SSHKeyType = "Ed25519"
	RSA     SSHKeyType = "RSA"
)

// Bcrypt names a password to hash.
type Bcrypt struct {
	// Field is the key of a random, value or secretKeyRef field, of up to 72 bytes.
	// +kubebuilder:validation:MaxLength=244
	Field string `json:"field"`
}

// Htpasswd names a user and a password to hash.
type Htpasswd struct {
	// Username is a template over the fields, or plain text.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Username string `json:"username"`
	// Field is the key of a random, value or secretKeyRef field, of up to 72 bytes.
	// +kubebuilder:validation:MaxLength=244
	Field string `json:"field"`
}

// SecretKeyRef names one value of a Secret in the generator's namespace.
type SecretKeyRef struct {
	// Name is the Secret's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
	// Key is the one to read. The default is the field's own.
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`
}

// DockerConfig is a login to an image registry.
type DockerConfig struct {
	// Registry is the server, such as registry.example.com:5000.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Registry string `json:"registry"`
	// Username is a template over the fields, or plain text.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Username string `json:"username"`
	// Password is a template over the fields, or plain text.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	Password string `json:"password"`
}

// Rotation says when random fields get new values.
type Rotation struct {
	// Schedule is an interval, such as 30d, or a cron expression in UTC, such as "0 3 * * 0" or "@monthly".
	// +kubebuilder:validation:MaxLength=253
	Schedule string `json:"schedule,omitempty"`
	// KeepPrevious keeps each replaced value under <key>-previous until the next rotation.
	KeepPrevious bool `json:"keepPrevious,omitempty"`
}

// DeletionPolicy says what becomes of a Secret that its generator no longer makes.
//
// +kubebuilder:validation:Enum=Delete;Retain
type DeletionPolicy string

// The deletion policies.
const (
	Delete DeletionPolicy = "Delete"
	Retain DeletionPolicy = "Retain"
)

// Status is what the replicator last found.
type Status struct {
	// ObservedGeneration is the generation that this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions holds Ready, which is true when the Secret and all its copies are up to date.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// SecretName is the Secret that the generator last made or took over.
	SecretName string `json:"secretName,omitempty"`
	// SecretUID is that Secret's uid.
	SecretUID string `json:"secretUID,omitempty"`
	// CopiesWanted is the number of namespaces that should have a copy.
	// +optional
	CopiesWanted int `json:"copiesWanted"`
	// CopiesInSync is the number of those whose copy is up to date.
	// +optional
	CopiesInSync int `json:"copiesInSync"`
	// LastRotationTime is when the values were last rotated.
	LastRotationTime *metav1.Time `json:"lastRotationTime,omitempty"`
	// NextRotationTime is when the schedule next rotates them.
	NextRotationTime *metav1.Time `json:"nextRotationTime,omitempty"`
}
