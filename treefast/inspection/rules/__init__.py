"""Extracts if-then rules from trees and decision lists, and evaluates and formats them."""
