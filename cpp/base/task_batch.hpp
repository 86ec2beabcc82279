// A type-erased batch of independent tasks, which does not allocate.
#pragma once

#include "base/arena.hpp"

namespace schatten {

/// Refers to a callable `body(task, scratch)`, to be called for each task in [0, task_count).
class TaskBatch {
 public:
  TaskBatch() = default;

  /// `body` must outlive the batch.
  template <class Body>
  TaskBatch(Index task_count, Body& body)
      : task_count_(task_count), body_(&body), call_([](void* erased, Index task, Scratch scratch) {
          (*static_cast<Body*>(erased))(task, scratch);
        }) {}

  Index task_count() const { return task_count_; }
  void run_task(Index task, const Scratch& scratch) const { call_(body_, task, scratch); }

 private:
  Index task_count_ = 0;
  void* body_ = nullptr;
  void (*call_)(void*, Index, Scratch) = nullptr;
};

}  // namespace schatten
