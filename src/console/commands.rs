//! Runs one line.

use super::count::Count;
use super::help::{self, Entry};
use super::parse::{self, Failure, Invocation, Line};
use super::service::{Method, Service, guarded};
use super::terminal::{Answer, Terminal};
use super::text::matches;
use super::{log_tail, ports, status};

const MAX_CLEARED_LINES: usize = 10_000;

type Printed = Result<Vec<String>, Failure>;

impl<'a> Terminal<'a> {
    pub(super) fn execute(&mut self, line: &Line) -> Answer {
        let (options, name) = (&self.shared.options, line.command.to_lowercase());
        let Some(entry) = help::entries(options).find(|entry| entry.name == name) else {
            return Answer::Lines(Vec::from_iter(
                (!name.is_empty()).then(|| format!("Unsupported command: {}", line.command)),
            ));
        };
        if !entry.is_enabled(options) {
            return Answer::Lines(vec![format!("Command: {name} disabled")]);
        }
        self.run_command(&entry, &line.arguments).unwrap_or_else(|failure| {
            Answer::Lines(match failure {
                Failure::Refusal(message) => vec![message],
                Failure::Mistake(message) if message.is_empty() => vec![format!("Usage: {}", entry.usage())],
                Failure::Mistake(message) => vec![message, format!("Usage: {}", entry.usage())],
            })
        })
    }

    fn run_command(&mut self, entry: &Entry<'_>, arguments: &str) -> Result<Answer, Failure> {
        Ok(Answer::Lines(match entry.name {
            "ls" => self.list(arguments)?,
            "ps" => ports::list(self.shared, arguments)?,
            "cd" => self.change_service(arguments)?,
            "pwd" if arguments.is_empty() => vec![self.service.map_or("/", Service::name).into()],
            "pwd" => return Err(Failure::USAGE),
            "trace" => {
                let (methods, times) = self.select(arguments)?;
                self.traces.start(&methods, times, self.visitor.anonymous())?;
                return Ok(Answer::Silence);
            }
            "count" => self.count(arguments)?,
            "invoke" => self.invoke(arguments)?,
            "status" => status::report(self.shared, arguments)?,
            "log" => log_tail::command(arguments, &self.shared.options)?,
            "help" => help::show(&self.shared.options, arguments)?,
            "clear" => clear(arguments)?,
            "exit" => return Ok(Answer::Exit),
            name => {
                let own = self.shared.options.commands.iter().find(|own| own.name == name).ok_or(Failure::USAGE)?;
                guarded(|| (own.run)(arguments))?.map_err(Failure::Mistake)?.lines().map(str::to_owned).collect()
            }
        }))
    }

    /// By its whole name, or by the part after its last dot.
    fn find_service(&self, wanted: &str) -> Result<&'a Service, Failure> {
        let (services, name) = (self.shared.options.services.iter(), wanted.trim_matches('/'));
        let mut found = matches(services.clone(), Service::name, name);
        if found.is_empty() {
            found = matches(services, Service::short_name, name);
        }
        // Whoever knows ZooKeeper's own shell starts with `ls /`.
        let advice = if wanted.starts_with('/') { r#" (for nodes, use: invoke kernel.children("/"))"# } else { "" };
        only(&found, format!("No such service {wanted}{advice}"), &format!("are called {wanted}"))
    }

    fn list(&self, arguments: &str) -> Printed {
        let (is_long, wanted) = parse::listing(arguments)?;
        let Some(service) = wanted.map(|name| self.find_service(name)).transpose()?.or(self.service) else {
            let describe = |service: &Service| {
                let (name, address) = (service.name(), self.shared.options.address);
                let methods: Vec<&str> = service.methods().map(|method| method.name.as_str()).collect();
                if is_long {
                    format!("{name} -> telnet://{address}/{name}?methods={}", methods.join(","))
                } else {
                    name.into()
                }
            };
            return Ok(self.shared.options.services.iter().map(describe).collect());
        };
        let heading = wanted.is_none().then(|| format!("Use default service {}.", service.name()));
        let methods = service.methods().map(|method| if is_long { &method.signature } else { &method.name });
        Ok(heading.into_iter().chain(methods.cloned()).collect())
    }

    fn change_service(&mut self, arguments: &str) -> Printed {
        let wanted = parse::optional_word(arguments)?.ok_or(Failure::USAGE)?;
        if matches!(wanted, "/" | "..") {
            let left = self.service.take();
            return Ok(Vec::from_iter(left.map(|service| format!("Cancelled default service {}.", service.name()))));
        }
        let name = self.service.insert(self.find_service(wanted)?).name();
        Ok(vec![format!("Used the {name} as default."), "You can cancel default service by command: cd /".into()])
    }

    /// What `trace` and `count` act on, and how many times.
    fn select(&self, arguments: &str) -> Result<(Vec<&'a Method>, u64), Failure> {
        let (names, times) = parse::selection(arguments)?;
        let (service, method) = match (&names[..], self.service) {
            ([], default) => (default.ok_or(Failure::USAGE)?, None),
            (&[name], Some(default)) if default.method(name).is_ok() => (default, Some(name)),
            (&[name], _) => match (self.find_service(name), name.rsplit_once('.')) {
                (Err(unknown), Some((service, method))) => (self.find_service(service).or(Err(unknown))?, Some(method)),
                (found, _) => (found?, None),
            },
            (names, _) => (self.find_service(names[0])?, Some(names[1])),
        };
        let methods =
            method.map_or_else(|| Ok(service.methods().collect()), |name| service.method(name).map(|it| vec![it]));
        Ok((methods?, times))
    }

    fn count(&mut self, arguments: &str) -> Printed {
        let (methods, times) = self.select(arguments)?;
        let table;
        (table, self.count) = Count::start(&self.shared.kernel, methods, times).report();
        Ok(table)
    }

    fn invoke(&self, arguments: &str) -> Printed {
        let Invocation { service, method, arguments } = parse::invocation(arguments)?;
        let service = match service.map(|name| self.find_service(name)).transpose()?.or(self.service) {
            Some(service) => service,
            None => self.only_service_with(method)?,
        };
        let method = service.method(method)?;
        if method.is_action {
            self.shared.options.allow_change(format_args!("{}.{}", service.name(), method.name))?;
        }
        let (result, elapsed) = service.run(method, Some(&self.visitor), arguments)?;
        Ok(vec![result.to_string(), format!("elapsed: {} ms.", elapsed.as_millis())])
    }

    fn only_service_with(&self, method: &str) -> Result<&'a Service, Failure> {
        let found: Vec<_> =
            self.shared.options.services.iter().filter(|service| service.method(method).is_ok()).collect();
        only(&found, format!("No such method {method} in any service"), &format!("have the method {method}"))
    }
}

/// The one that was found. Otherwise the failure is `absence`, or names the several and what they have `in_common`.
fn only<'a>(found: &[&'a Service], absence: String, in_common: &str) -> Result<&'a Service, Failure> {
    let names = || found.iter().map(|service| service.name()).collect::<Vec<_>>().join(", ");
    match found {
        [] => Err(absence.into()),
        [service] => Ok(service),
        _ => Err(Failure::Mistake(format!("Several services {in_common}: {}", names()))),
    }
}

fn clear(arguments: &str) -> Printed {
    let text = parse::optional_word(arguments)?.unwrap_or("100");
    let mistake = || Failure::Mistake(format!("Illegal lines {text}, must be an integer up to {MAX_CLEARED_LINES}."));
    let lines = text.parse().ok().filter(|&lines| lines <= MAX_CLEARED_LINES).ok_or_else(mistake)?;
    Ok(vec![String::new(); lines])
}
