// Runs the nntc command as a user would, in a temporary folder.
#ifndef NNTC_TEST_SUPPORT_COMMAND_H
#define NNTC_TEST_SUPPORT_COMMAND_H

#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <utility>

#include "test/support/model.h"
#include "test/support/status.h"

struct Outcome {
  int status;  // -1 if a signal ended it.
  std::string out, err;

  // A member of the one JSON object that a successful command prints.
  std::shared_ptr<json_t> Json(const char *key) const {
    const std::shared_ptr<json_t> object(json_loads(out.c_str(), 0, nullptr), json_decref);
    json_t *member = json_object_get(object.get(), key);
    if (status != 0 || !member) throw std::runtime_error(key + (" is missing from: " + out) + err);
    return {object, member};
  }
  double Number(const char *key) const { return json_number_value(Json(key).get()); }
  std::string Text(const char *key) const { return json_string_value(Json(key).get()); }
};

class CommandTest : public testing::Test {
 protected:
  pid_t Start(const std::string &arguments, int err) {
    if (!getenv("NNTC_COMMAND")) throw std::runtime_error("set NNTC_COMMAND to the absolute path of nntc");
    Strings words = {getenv("NNTC_COMMAND")};
    std::istringstream stream(arguments);
    for (std::string word; stream >> word;) words.push_back(word);
    std::vector<char *> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); i++) argv[i] = words[i].data();

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, (folder / "").c_str());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    pid_t child;
    const int failure = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure) throw std::runtime_error("cannot run " + words[0]);
    return child;
  }

  // Runs in the folder. A signal, if given, is sent once the first epoch is reported.
  Outcome Nntc(const std::string &arguments, int signal = 0) {
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
    const pid_t child = Start(arguments, ends[1]);
    close(ends[1]);
    std::string err;
    char chunk[4096];
    for (ssize_t count; (count = read(ends[0], chunk, sizeof chunk)) > 0;) {
      err.append(chunk, count);
      if (signal && err.find("epoch 1/") != err.npos) kill(child, std::exchange(signal, 0));
    }
    close(ends[0]);
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, folder.Read("stdout"), err};
  }

  const TempFolder folder;
};

#endif
