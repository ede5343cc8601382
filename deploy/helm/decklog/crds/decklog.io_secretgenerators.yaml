---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: secretgenerators.decklog.io
spec:
  group: decklog.io
  names:
    kind: SecretGenerator
    listKind: SecretGeneratorList
    plural: secretgenerators
    shortNames:
    - secgen
    singular: secretgenerator
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.secretName
      name: Secret
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.copiesInSync
      name: Copies
      type: integer
    - jsonPath: .status.copiesWanted
      name: Wanted
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nextRotationTime
      name: Next rotation
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: SecretGenerator makes a Secret in its own namespace, and has
          it copied to others.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what to make, and where to copy it.
            properties:
              deletionPolicy:
                default: Delete
                description: |-
                  DeletionPolicy says what becomes of the Secret and its copies when the
                  generator is deleted or names another Secret.
                enum:
                - Delete
                - Retain
                type: string
              dockerConfig:
                description: |-
                  DockerConfig adds a registry login as .dockerconfigjson, and makes the
                  Secret's type kubernetes.io/dockerconfigjson.
                properties:
                  password:
                    description: Password is a template over the fields, or plain
                      text.
                    maxLength: 65536
                    minLength: 1
                    type: string
                  registry:
                    description: Registry is the server, such as registry.example.com:5000.
                    maxLength: 2048
                    minLength: 1
                    type: string
                  username:
                    description: Username is a template over the fields, or plain
                      text.
                    maxLength: 4096
                    minLength: 1
                    type: string
                required:
                - password
                - registry
                - username
                type: object
              fields:
                description: |-
                  Fields are the Secret's keys. With neither fields nor dockerConfig, there
                  is one key, "password", of 32 random characters.
                items:
                  description: Field is one key of the Secret. With nothing but a
                    key, it is random.
                  properties:
                    bcrypt:
                      description: Bcrypt is the hash of another field. It changes
                        only when that field does.
                      properties:
                        field:
                          description: Field is the key of a random, value or secretKeyRef
                            field, of up to 72 bytes.
                          maxLength: 244
                          type: string
                      required:
                      - field
                      type: object
                    htpasswd:
                      description: Htpasswd is a line for an htpasswd file, with the
                        bcrypt hash of another field.
                      properties:
                        field:
                          description: Field is the key of a random, value or secretKeyRef
                            field, of up to 72 bytes.
                          maxLength: 244
                          type: string
                        username:
                          description: Username is a template over the fields, or
                            plain text.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - field
                      - username
                      type: object
                    key:
                      description: Key is the field's name in the Secret and in templates.
                      maxLength: 244
                      pattern: ^[-._a-zA-Z0-9]+$
                      type: string
                    omit:
                      description: Omit keeps the field out of the Secret. Templates
                        can still use it.
                      type: boolean
                    random:
                      description: Random makes a value once, and keeps it until it
                        is rotated.
                      properties:
                        alphabet:
                          description: Alphabet names a set of characters. The default
                            is Alphanumeric.
                          enum:
                          - Alphanumeric
                          - LowerAlphanumeric
                          - Letters
                          - Digits
                          - Hex
                          - URLSafe
                          - Printable
                          type: string
                        characters:
                          description: Characters spells out a set of characters,
                            one by one.
                          maxLength: 1024
                          minLength: 2
                          type: string
                        length:
                          description: Length is the number of characters. The default
                            is 32.
                          format: int32
                          maximum: 4096
                          minimum: 1
                          type: integer
                        neverRotate:
                          description: NeverRotate keeps the value through rotations,
                            as an encryption key needs.
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - message: at most one of the fields in [alphabet characters]
                          may be set
                        rule: (has(self.alphabet)?1:0)+(has(self.characters)?1:0)
                          <= 1
                    secretKeyRef:
                      description: |-
                        SecretKeyRef takes the value from another Secret in this namespace, whose
                        annotation decklog.io/allow-generators must name this generator.
                      properties:
                        key:
                          description: Key is the one to read. The default is the
                            field's own.
                          maxLength: 253
                          type: string
                        name:
                          description: Name is the Secret's.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    sshKey:
                      description: SSHKey makes a key pair once, and keeps it until
                        it is rotated. The field holds the private key.
                      properties:
                        neverRotate:
                          description: NeverRotate keeps the pair through rotations.
                          type: boolean
                        publicKey:
                          description: |-
                            PublicKey is the key of the Secret that holds the public key. The default is
                            ssh-publickey for the field ssh-privatekey, and otherwise the field's key and .pub.
                          maxLength: 244
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        type:
                          description: Type is Ed25519, the default, or RSA of 3,072
                            bits. A change takes effect at the next rotation.
                          enum:
                          - Ed25519
                          - RSA
                          type: string
                      type: object
                    template:
                      description: Template is text in which {{ .key }} stands for
                        another field's value.
                      maxLength: 65536
                      type: string
                    value:
                      description: Value is fixed text. Whoever can read the generator
                        can read it.
                      maxLength: 65536
                      type: string
                  required:
                  - key
                  type: object
                  x-kubernetes-validations:
                  - message: 'a random field, a key pair or a hash cannot be omitted:
                      the Secret is the only place where its value is kept'
                    rule: '!has(self.omit) || !self.omit || has(self.value) || has(self.secretKeyRef)
                      || has(self.template)'
                  - message: at most one of the fields in [random value secretKeyRef
                      template sshKey bcrypt htpasswd] may be set
                    rule: (has(self.random)?1:0)+(has(self.value)?1:0)+(has(self.secretKeyRef)?1:0)+(has(self.template)?1:0)+(has(self.sshKey)?1:0)+(has(self.bcrypt)?1:0)+(has(self.htpasswd)?1:0)
                      <= 1
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              rotation:
                description: |-
                  Rotation says when random fields get new values. Setting the annotation
                  decklog.io/rotate to a new value rotates them at once.
                properties:
                  keepPrevious:
                    description: KeepPrevious keeps each replaced value under <key>-previous
                      until the next rotation.
                    type: boolean
                  schedule:
                    description: Schedule is an interval, such as 30d, or a cron expression
                      in UTC, such as "0 3 * * 0" or "@monthly".
                    maxLength: 253
                    type: string
                type: object
              secret:
                description: Secret describes the Secret that is made.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are put on the Secret, and so on its
                      copies.
                    maxProperties: 64
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are put on the Secret, and so on its copies.
                    maxProperties: 64
                    type: object
                  name:
                    description: Name defaults to the generator's.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: Namespace, if given, must be the generator's own.
                    maxLength: 63
                    type: string
                  type:
                    description: Type defaults to Opaque. Service-account and bootstrap
                      tokens are refused.
                    maxLength: 253
                    type: string
                type: object
              target:
                description: Target chooses the namespaces that get a copy. Without
                  it there are none.
                properties:
                  namespaces:
                    description: Namespaces are names or globs, such as team-*. One
                      that starts with ! excludes.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 2000
                    type: array
                  selector:
                    description: Selector chooses namespaces by their labels. An empty
                      one chooses all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
            type: object
          status:
            description: Status is what the replicator last found.
            properties:
              conditions:
                description: Conditions holds Ready, which is true when the Secret
                  and all its copies are up to date.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              copiesInSync:
                description: CopiesInSync is the number of those whose copy is up
                  to date.
                type: integer
              copiesWanted:
                description: CopiesWanted is the number of namespaces that should
                  have a copy.
                type: integer
              lastRotationTime:
                description: LastRotationTime is when the values were last rotated.
                format: date-time
                type: string
              nextRotationTime:
                description: NextRotationTime is when the schedule next rotates them.
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  is about.
                format: int64
                type: integer
              secretName:
                description: SecretName is the Secret that the generator last made
                  or took over.
                type: string
              secretUID:
                description: SecretUID is that Secret's uid.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
