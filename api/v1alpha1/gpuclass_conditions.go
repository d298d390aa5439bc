package v1alpha1

// LicenseTokenKey is the key of the token in a licence Secret and in its copies.
const LicenseTokenKey = "client_configuration_token.tok"

// The conditions of a GPUClass, beside Ready.
const (
	// ConditionLicenseAvailable says whether the licence can be copied. Only a class with a
	// licence has it.
	ConditionLicenseAvailable = "LicenseAvailable"
	// ConditionOverlapping is true while another class counts some of the same devices.
	ConditionOverlapping = "Overlapping"
)

// The reasons of a GPUClass's conditions, beside InvalidSpec.
const (
	ReasonCounted              = "Counted"
	ReasonNoDevices            = "NoDevices"
	ReasonDeviceSelectorFailed = "DeviceSelectorFailed"
	ReasonLicenseFound         = "LicenseFound"
	ReasonLicenseMissing       = "LicenseMissing"
	ReasonLicenseKeyMissing    = "LicenseKeyMissing"
	ReasonLicenseUnreadable    = "LicenseUnreadable"
	ReasonSharedDevices        = "SharedDevices"
	ReasonExclusive            = "Exclusive"
)
