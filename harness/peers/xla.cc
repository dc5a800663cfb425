// Answers the difftwin protocol with real XLA.
//
// XLA aborts on a failed check, so a worker process does the analyses. When it dies, this process reports the
// check's message as that request's reply and starts another worker.
// With "time_only":true a request gets no answer, only its times and the bytes that its result holds.
// The op "last_ssa" gives the dataflow behind the last alias or interference answer, which XLA may not repeat.
#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <map>
#include <set>

#include "xla/hlo/analysis/alias_info.h"
#include "xla/hlo/analysis/hlo_alias_analysis.h"
#include "xla/hlo/analysis/hlo_dataflow_analysis.h"
#include "xla/hlo/analysis/hlo_ordering.h"
#include "xla/hlo/parser/hlo_parser.h"
#include "xla/service/hlo_verifier.h"

namespace {

using namespace xla;
using absl::StrCat;
using std::string;
using Strings = std::vector<string>;
using Request = std::map<string, string>;
using Clock = std::chrono::steady_clock;

string ReadString(const string& line, size_t& at) {
  string text;
  for (++at; at < line.size() && line[at] != '"'; ++at) {
    if (line[at] != '\\' || ++at == line.size()) {
      text += line[at];
    } else if (line[at] == 'u') {  // Outside ASCII there is only metadata, which no answer depends on.
      long code = strtol(line.substr(at + 1, 4).c_str(), nullptr, 16);
      text += code > 0 && code < 128 ? char(code) : '?';
      at += 4;
    } else {
      text += line[at] == 'n' ? '\n' : line[at] == 't' ? '\t' : line[at] == 'r' ? '\r' : line[at];
    }
  }
  ++at;
  return text;
}

// A request about a module is a flat object, so this is all the JSON that has to be read.
Request ReadRequest(const string& line) {
  Request fields;
  for (size_t at = 0; (at = line.find('"', at)) != string::npos;) {
    string key = ReadString(line, at);
    if ((at = line.find_first_not_of(": \t", at)) == string::npos) break;
    fields[key] = line[at] == '"' ? ReadString(line, at) : line.substr(at, line.find_first_of(",} \t", at) - at);
  }
  return fields;
}

string Quote(std::string_view text) {
  string quoted = "\"";
  for (unsigned char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c < 32 || c > 126 ? ' ' : c;
  }
  return quoted + '"';
}

string List(const Strings& items) { return StrCat("[", absl::StrJoin(items, ","), "]"); }
string Object(const Strings& items) { return StrCat("{", absl::StrJoin(items, ","), "}"); }
string Name(const HloInstruction* at) { return StrCat(at->parent()->name(), "/", at->name()); }
string Name(const HloInstruction* at, const ShapeIndex& index) { return Quote(Name(at) + index.ToString()); }
string Name(const HloValue* value) { return Name(value->instruction(), value->index()); }

Strings Names(absl::Span<const HloValue* const> values) {
  Strings names;
  for (const HloValue* value : values) names.push_back(Name(value));
  return names;
}

string SpellDataflow(const HloDataflowAnalysis& flow) {
  Strings values, phis, live_out, forwarded, uses;
  for (const HloValue* value : flow.values()) {
    values.push_back(Name(value));
    if (value->is_phi()) phis.push_back(Name(value));
    if (value->live_out_of_module()) live_out.push_back(Name(value));
    Strings own;
    for (const HloUse& use : value->GetUses())
      own.push_back(Quote(StrCat(Name(use.instruction), ":", use.operand_number, use.operand_index.ToString())));
    if (!own.empty()) uses.push_back(StrCat(Name(value), ":", List(own)));
  }
  for (const HloComputation* computation : flow.module().computations())
    for (const HloInstruction* at : computation->instructions())
      for (const auto& [index, set] : flow.GetInstructionValueSet(at))
        if (Strings held = Names(set.values()); held != Strings{Name(at, index)})
          forwarded.push_back(StrCat(Name(at, index), ":", List(held)));
  return StrCat("{\"values\":", List(values), ",\"phis\":", List(phis), ",\"live_out\":", List(live_out),
                ",\"forwarded\":", Object(forwarded), ",\"uses\":", Object(uses), "}");
}

string SpellBuffers(const HloAliasAnalysis& alias) {
  Strings shared;
  for (const HloBuffer& buffer : alias.buffers())
    if (buffer.values().size() > 1) shared.push_back(List(Names(buffer.values())));
  return StrCat("{\"shared_buffers\":", List(shared), "}");
}

void AddPairs(std::vector<const HloValue*> values, const HloOrdering& ordering, const HloDataflowAnalysis& flow,
              Strings& pairs) {
  AliasInfo info;
  auto fused = [](const HloValue* value) { return value->instruction()->IsFused(); };
  values.erase(std::remove_if(values.begin(), values.end(), fused), values.end());
  for (size_t i = 0; i < values.size(); ++i)
    for (size_t j = 0; j < i; ++j)
      if (ordering.MayInterfere(*values[i], *values[j], flow, &info)) pairs.push_back(List(Names({values[i], values[j]})));
}

string SpellInterference(const HloAliasAnalysis& alias, const HloOrdering& ordering, bool all_pairs) {
  const HloDataflowAnalysis& flow = alias.dataflow_analysis();
  Strings conflicts, pairs;
  for (const HloBuffer& buffer : alias.buffers()) AddPairs(buffer.values(), ordering, flow, conflicts);
  if (all_pairs) AddPairs({flow.values().begin(), flow.values().end()}, ordering, flow, pairs);
  return StrCat("{\"conflicts\":", List(conflicts), all_pairs ? ",\"may_interfere\":" + List(pairs) : "", "}");
}

// XLA's own test lets one computation be two branches of a conditional.
bool IsFlat(const HloModule& module) {
  std::map<const HloComputation*, int> sites;
  std::set<const HloComputation*> run;
  for (const HloComputation* computation : module.computations())
    for (const HloInstruction* at : computation->instructions())
      for (const HloComputation* callee : at->called_computations()) {
        ++sites[callee];
        HloOpcode opcode = at->opcode();
        if (opcode == HloOpcode::kCall || opcode == HloOpcode::kWhile || opcode == HloOpcode::kConditional)
          run.insert(callee);
      }
  return std::all_of(run.begin(), run.end(), [&](const HloComputation* callee) { return sites[callee] == 1; });
}

double SecondsSince(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }
long HeapBytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }
string Error(const absl::Status& status) { return "\"error\":" + Quote(status.message().substr(0, 1000)); }

string Analyse(Request request) {
  const string op = request["op"];
  static std::unique_ptr<HloModule> last_module;
  static std::unique_ptr<HloAliasAnalysis> last_alias;
  if (op == "last_ssa") return "\"answer\":" + (last_alias ? SpellDataflow(last_alias->dataflow_analysis()) : "{}");
  last_alias.reset();
  last_module.reset();
  const bool time_only = request["time_only"] == "true";
  auto start = Clock::now();
  auto parsed = ParseAndReturnUnverifiedModule(request["hlo"]);
  const double parse_seconds = SecondsSince(start);
  if (!parsed.ok()) return Error(parsed.status());
  HloModule& module = **parsed;
  if (op == "verify") {
    auto verified = HloVerifier(/*layout_sensitive=*/false, /*allow_mixed_precision=*/true).Run(&module);
    return verified.ok() ? "\"answer\":{}" : Error(verified.status());
  }
  if (op != "dataflow" && !IsFlat(module)) return "\"unsupported\":\"the call graph is not flat\"";
  if (request["ordering"] == "sequential" && !module.has_schedule()) return "\"unsupported\":\"no schedule\"";

  string answer = "{}";
  double seconds;
  long bytes = time_only ? -HeapBytes() : 0;
  AliasInfo info;
  start = Clock::now();
  if (op == "dataflow") {
    auto flow = HloDataflowAnalysis::Run(module, request["ssa"] == "true", request["bitcast_defines_value"] == "true");
    seconds = SecondsSince(start);
    if (!flow.ok()) return Error(flow.status());
    if (time_only) bytes += HeapBytes(); else answer = SpellDataflow(**flow);
  } else {
    auto alias = HloAliasAnalysis::Run(&module, &info);
    if (!alias.ok()) return Error(alias.status());
    const bool all_pairs = request["all_pairs"] == "true";
    if (op == "interference")
      answer = request["ordering"] == "sequential"
                   ? SpellInterference(**alias, SequentialHloOrdering(module.schedule()), all_pairs)
                   : SpellInterference(**alias, DependencyHloOrdering(&module), all_pairs);
    seconds = SecondsSince(start);
    if (time_only) bytes += HeapBytes(); else if (op == "alias") answer = SpellBuffers(**alias);
    last_alias = std::move(*alias);
    last_module = std::move(*parsed);
  }
  return StrCat("\"answer\":", answer, ",\"seconds\":", seconds, ",\"parse_seconds\":", parse_seconds,
                time_only ? StrCat(",\"bytes\":", bytes) : "");
}

bool ReadLine(FILE* from, string& line) {
  static char* buffer = nullptr;
  static size_t capacity = 0;
  ssize_t length = getline(&buffer, &capacity, from);
  if (length > 0) line.assign(buffer, length - (buffer[length - 1] == '\n'));
  return length > 0;
}

void WriteLine(FILE* to, const string& line) {
  fwrite(line.data(), 1, line.size(), to);
  fputc('\n', to);
  fflush(to);
}

class Worker {
 public:
  // Returns the fields of the reply, without its id.
  string Ask(const string& line) {
    if (!pid_) Start();
    ftruncate(fileno(log_), 0);
    rewind(log_);
    WriteLine(requests_, line);
    if (string reply; ReadLine(replies_, reply)) return reply;
    int status;
    waitpid(pid_, &status, 0);
    fclose(requests_);
    fclose(replies_);
    pid_ = 0;
    return "\"crashed\":true,\"error\":" + Quote(StrCat("XLA died: ", LastWords(status)));
  }

 private:
  string LastWords(int status) {
    string words = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
    rewind(log_);
    for (string line; ReadLine(log_, line);) {
      std::cerr << line << "\n";
      if (line.rfind("F0", 0) == 0 && line.find("] ") != string::npos) words = line.substr(line.find("] ") + 2, 600);
      if (line.find("what():") != string::npos) words = line.substr(line.find("what():"), 600);
    }
    return words;
  }

  void Start() {
    int down[2], up[2];
    if (pipe(down) || pipe(up) || (pid_ = fork()) < 0) exit(1);
    if (pid_ == 0) {
      close(down[1]);
      close(up[0]);
      dup2(fileno(log_), STDERR_FILENO);
      FILE *from = fdopen(down[0], "r"), *to = fdopen(up[1], "w");
      for (string line; ReadLine(from, line);) WriteLine(to, Analyse(ReadRequest(line)));
      _exit(0);
    }
    close(down[0]);
    close(up[1]);
    requests_ = fdopen(down[1], "w");
    replies_ = fdopen(up[0], "r");
  }

  pid_t pid_ = 0;
  FILE *requests_ = nullptr, *replies_ = nullptr, *log_ = tmpfile();
};

string Greeting() {
  Strings operations;
  for (uint32_t code = 0; code < HloOpcodeCount(); ++code) operations.push_back(Quote(HloOpcodeString(HloOpcode(code))));
  return StrCat("{\"protocol\":1,\"name\":\"xla\",\"version\":\"" PEER_VERSION "\",",
                "\"tasks\":[\"dataflow\",\"alias\",\"interference\"],\"operations\":", List(operations), "}");
}

}  // namespace

int main() {
  signal(SIGPIPE, SIG_IGN);
  rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  Worker worker;
  for (string line; ReadLine(stdin, line);) {
    Request request = ReadRequest(line);
    const string op = request["op"];
    const bool has_id = !request["id"].empty() && request["id"].find_first_not_of("-0123456789") == string::npos;
    const bool is_ours = op == "dataflow" || op == "alias" || op == "interference" || op == "verify" ||
                         op == "last_ssa";
    const string fields = is_ours ? worker.Ask(line) : op == "mask" ? "\"unsupported\":\"masks\"" : "\"error\":\"unknown op\"";
    WriteLine(stdout, op == "hello" ? Greeting() : StrCat("{\"id\":", has_id ? request["id"] : "null", ",", fields, "}"));
  }
}
