//! The options that say how a target is to be read.

use anyhow::Result;
use brine_proto::{TargetKind, TargetSpec};

use crate::options::SaltFlag;
use crate::usage;

pub const RANGE: SaltFlag = SaltFlag::switch(&["range"]).short('R').needs("range servers");
pub const HOSTS: SaltFlag = SaltFlag::switch(&["hosts", "list-hosts"]).short('H').needs("rosters");

#[derive(clap::Args, Debug)]
pub struct TargetArgs {
    #[command(flatten)]
    kind: KindArgs,
    /// Only minions in or below these sites
    #[arg(long, value_name = "SITE,...", value_delimiter = ',')]
    site: Vec<String>,
    /// What separates the levels of a grain's name
    #[arg(long, value_name = "TEXT", default_value = ":", allow_hyphen_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    delimiter: String,
}

#[derive(clap::Args, Debug)]
#[group(multiple = false)]
#[command(next_help_heading = "Target (a glob of ids by default)")]
struct KindArgs {
    /// A regular expression for ids
    #[arg(short = 'E', long)]
    pcre: bool,
    /// A list of ids, separated by commas or spaces
    #[arg(short = 'L', long)]
    list: bool,
    /// A grain and a glob: os:Deb*
    #[arg(short = 'G', long)]
    grain: bool,
    /// A grain and a regular expression
    #[arg(short = 'P', long)]
    grain_pcre: bool,
    /// A pillar key and a glob for its value, as in role:web*
    #[arg(short = 'I', long, alias = "pillar-target")]
    pillar: bool,
    /// A pillar key and a regular expression for its value
    #[arg(short = 'J', long)]
    pillar_pcre: bool,
    /// An IP address or a subnet
    #[arg(short = 'S', long)]
    ipcidr: bool,
    /// A nodegroup of the master's config
    #[arg(short = 'N', long)]
    nodegroup: bool,
    /// A compound expression: 'G@os:Debian and not web*'
    #[arg(short = 'C', long)]
    compound: bool,
}

impl TargetArgs {
    pub fn spec(&self, expression: &str) -> Result<TargetSpec> {
        let KindArgs { pcre, list, grain, grain_pcre, pillar, pillar_pcre, ipcidr, nodegroup, compound } =
            self.kind;
        let kinds = [
            (pcre, TargetKind::Pcre),
            (list, TargetKind::List),
            (grain, TargetKind::Grain),
            (grain_pcre, TargetKind::GrainPcre),
            (pillar, TargetKind::Pillar),
            (pillar_pcre, TargetKind::PillarPcre),
            (ipcidr, TargetKind::Ipcidr),
            (nodegroup, TargetKind::Nodegroup),
            (compound, TargetKind::Compound),
        ];
        let kind = kinds.into_iter().find(|(chosen, _)| *chosen).map_or(TargetKind::Glob, |(_, kind)| kind);
        let expression = match expression {
            ids if list && ids.contains(',') => ids.replace(' ', ""),
            ids if list => ids.split_whitespace().collect::<Vec<_>>().join(","),
            expression => expression.to_owned(),
        };
        let sites: Vec<_> = self.site.iter().map(|site| site.trim().to_owned()).collect();
        if sites.iter().any(String::is_empty) {
            return Err(usage("--site needs the name of a site"));
        }
        Ok(TargetSpec { expression, kind, delimiter: self.delimiter.clone(), sites })
    }
}
