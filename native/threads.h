// Parallel loops.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace regard {

// What operations need of whoever owns the threads.
class Parallel {
 public:
  using Body = std::function<void(std::size_t task)>;

  virtual std::size_t threads() const = 0;
  // Calls body(0) to body(tasks - 1) and waits for them. If any throws, one of the exceptions comes out.
  virtual void run(std::size_t tasks, const Body& body) = 0;

 protected:
  ~Parallel() = default;
};

// Our own threads. They start on first use, and again in a child process after a fork.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads);
  ~ThreadPool();

  std::size_t threads() const { return threads_; }
  // Calls to this must not overlap (the GIL sees to that). Loops may: they take turns.
  Parallel& parallel();

 private:
  class Workers;
  void abandon_if_forked();

  const std::size_t threads_;
  std::unique_ptr<Workers> workers_;
  unsigned forks_at_start_ = 0;
};

}  // namespace regard
