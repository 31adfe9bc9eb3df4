package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// Load reads each setting from its flag, else its AGENTTX_* variable, else the
// --config file. flags has been parsed, and may lack any of the flags of
// [AddFlags]. Each value is checked; [Settings.Complete] checks them together
// and fills in the paths that follow from others.
func Load(flags *pflag.FlagSet) (Settings, error) {
	from := sources{viper: viper.New(), flags: flags}
	if err := from.apply(configFlag, path(&from.file)); err != nil {
		return Settings{}, err
	}

	s := Default()
	definitions := s.definitions()
	if from.file != "" {
		values, err := readFile(from.file, definitions)
		if err == nil {
			err = from.viper.MergeConfigMap(values)
		}
		if err != nil {
			return Settings{}, err
		}
	}
	for _, def := range definitions {
		if err := from.apply(def.name, def.value); err != nil {
			return Settings{}, err
		} else if from.viper.IsSet(def.name) {
			s.given = append(s.given, def.name)
		}
	}
	s.File, s.namespaceGiven = from.file, from.viper.IsSet("namespace")
	if !from.viper.IsSet("temporal-address") && !from.viper.IsSet("temporal-profile") {
		s.TemporalAddress, s.TemporalProfile = clusterInEnvironment()
	}
	return s, nil
}

// Variable is the environment variable for the flag with this name.
func Variable(flag string) string {
	return "AGENTTX_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// clusterInEnvironment is the outside cluster that Temporal's own variables name.
// A default profile that merely exists names none: it is often a production cluster's.
func clusterInEnvironment() (address, profile string) {
	address, profile = strings.TrimSpace(os.Getenv("TEMPORAL_ADDRESS")), os.Getenv("TEMPORAL_PROFILE")
	if address == "" && profile == "" && os.Getenv("TEMPORAL_CONFIG_FILE") != "" {
		profile = "default"
	}
	return address, profile
}

// sources are the places that a setting can come from.
type sources struct {
	viper *viper.Viper
	flags *pflag.FlagSet
	file  string
}

// apply sets v from the first source that has the named setting, if any has.
func (from *sources) apply(name string, v value) error {
	variable := Variable(name)
	from.viper.MustBindEnv(name, variable)

	origin, dir := name+" in "+from.file, filepath.Dir(from.file)
	if from.flags.Changed(name) {
		origin, dir = "flag --"+name, ""
		if err := from.viper.BindFlagValue(name, typedFlag{from.flags.Lookup(name)}); err != nil {
			return err
		}
	} else if os.Getenv(variable) != "" {
		origin, dir = "variable "+variable, ""
	}
	if !from.viper.IsSet(name) {
		return nil
	}

	err := v.parse(strings.TrimSpace(from.viper.GetString(name)))
	if err == nil {
		err = v.settle(dir)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return nil
}

// typedFlag hands Viper a flag as it was typed. Told its real type, Viper would
// cast it, and a bad number would arrive as 0.
type typedFlag struct{ flag *pflag.Flag }

func (f typedFlag) HasChanged() bool    { return f.flag.Changed }
func (f typedFlag) Name() string        { return f.flag.Name }
func (f typedFlag) ValueString() string { return f.flag.Value.String() }
func (f typedFlag) ValueType() string   { return "string" }
